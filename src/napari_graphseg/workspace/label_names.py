"""The names that users give to labels and classes."""

from collections.abc import Mapping
from typing import TypeAlias

LabelNames: TypeAlias = Mapping[int, str]
"""The name of each label id that has one. A name is arbitrary text."""


def rename_label(names: LabelNames, label_id: int, name: str) -> dict[int, str]:
    """Return a copy of `names` in which `label_id` has `name`. A blank `name` removes its entry.

    Examples
    --------
    >>> rename_label({2: "tumor"}, 3, " stroma ")
    {2: 'tumor', 3: 'stroma'}
    >>> rename_label({2: "tumor"}, 2, "")
    {}
    """
    renamed = {**names, label_id: name.strip()}
    return {key: value for key, value in renamed.items() if value}


def remap_names(names: LabelNames, ids: Mapping[int, int]) -> dict[int, str]:
    """Return the names of the keys of `ids`, each under the id that it maps to.

    Examples
    --------
    >>> remap_names({2: "tumor", 3: "stroma"}, {2: 7, 4: 4})
    {7: 'tumor'}
    """
    return {new_id: names[old_id] for old_id, new_id in ids.items() if old_id in names}


def encode_names(names: LabelNames) -> dict[str, str]:
    """Convert `names` to a JSON object, whose keys are strings."""
    return {str(label_id): name for label_id, name in sorted(names.items())}


def decode_names(stored: Mapping[str, object]) -> dict[int, str]:
    """Invert `encode_names`."""
    return {int(key): str(name) for key, name in dict(stored).items()}
