"""What the strokes of a project ask for, and the options of the default method that select it."""

from enum import StrEnum

INSTANCES_OPTION = "instances"
CLASSES_OPTION = "lookalikes"
OBJECT_FILTER_OPTIONS = ("min_size", "max_size", "exclude_border")
"""The options that apply only to `Task.ALL_OBJECTS`."""


class Task(StrEnum):
    """The meaning of a seed label. The values are the titles in the widget."""

    PAINTED_OBJECTS = "Painted objects"
    """Each label is one object, and nothing else is segmented."""
    ALL_OBJECTS = "All objects"
    """Each label is a class of examples, and every similar object gets its own id."""
    CLASSES = "Classes"
    """Each label is a class, and every pixel gets one."""


OPTION_BY_TASK = {Task.ALL_OBJECTS: INSTANCES_OPTION, Task.CLASSES: CLASSES_OPTION}
"""The boolean option that selects each task. `Task.PAINTED_OBJECTS` is the default."""
