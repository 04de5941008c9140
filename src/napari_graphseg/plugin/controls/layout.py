"""Containers that nest without indentation, and whose labels are aligned with each other."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Literal

from magicgui.widgets import Container, PushButton, Widget
from qtpy.QtCore import QEvent, QSize, Qt
from qtpy.QtWidgets import QComboBox, QFrame, QLabel, QScrollArea, QStyle

_MIN_LABEL_CHARACTERS = 10
_LABEL_PADDING_CHARACTERS = 2
"""Allows for the larger font that napari applies when a widget is docked."""
_COMBO_BOX_CHARACTERS = 8


def create_container(
    widgets: Sequence[Widget],
    *,
    labels: bool = False,
    layout: Literal["vertical", "horizontal"] = "vertical",
) -> Container:
    """Group `widgets` in a container without margins. With `labels`, display their labels."""
    container = Container(widgets=widgets, labels=labels, layout=layout)
    container.margins = (0, 0, 0, 0)
    if labels:
        for label in container.native.findChildren(QLabel):
            character_width = label.fontMetrics().averageCharWidth()
            width = max(_MIN_LABEL_CHARACTERS * character_width, label.sizeHint().width())
            label.setMinimumWidth(width + _LABEL_PADDING_CHARACTERS * character_width)
    for combo_box in container.native.findChildren(QComboBox):
        # Long layer names must not widen the dock.
        policy = QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon
        combo_box.setSizeAdjustPolicy(policy)
        combo_box.setMinimumContentsLength(_COMBO_BOX_CHARACTERS)
    return container


def create_row(*widgets: Widget) -> Container:
    """Group `widgets` horizontally."""
    return create_container(widgets, layout="horizontal")


def create_button(text: str, action: Callable[[], object], tooltip: str = "") -> PushButton:
    """Create a button that calls `action` with no arguments."""
    button = PushButton(text=text, tooltip=tooltip)
    button.clicked.connect(action, max_args=0)
    return button


class CollapsibleSection(Container):
    """A heading that expands or collapses its widgets when it is clicked."""

    def __init__(self, title: str, widgets: Sequence[Widget]) -> None:
        self._title = title
        self._body = create_container(widgets)
        self.heading = create_button(title, self._toggle_expanded)
        self.heading.native.setStyleSheet("text-align: left; background: none; padding-left: 0")
        super().__init__(widgets=[self.heading, self._body], labels=False)
        self.margins = (0, 0, 0, 0)
        self.set_expanded(False)

    def set_expanded(self, is_expanded: bool) -> None:
        """Show or hide the widgets."""
        self._body.visible = is_expanded
        arrow = "▾" if is_expanded else "▸"
        self.heading.text = f"{arrow} {self._title}"

    def _toggle_expanded(self) -> None:
        self.set_expanded(self._body.native.isHidden())


class VerticalScrollArea(QScrollArea):
    """Gives `content` its minimum width, and a scroll bar if it is taller than the dock."""

    def __init__(self, content: Container) -> None:
        super().__init__()
        self.content = content
        content.native.layout().addStretch()
        self.setWidget(content.native)
        self.setWidgetResizable(True)
        self.setFrameShape(QFrame.Shape.NoFrame)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)

    def event(self, event: QEvent | None) -> bool:
        """Widen the dock if the content has become wider, as a scroll area otherwise does not."""
        if event is not None and event.type() == QEvent.Type.LayoutRequest:
            self.updateGeometry()
        return super().event(event)

    def minimumSizeHint(self) -> QSize:
        """Return a size whose width fits the content beside the scroll bar."""
        style = self.style()
        assert style is not None
        extent = style.pixelMetric(QStyle.PixelMetric.PM_ScrollBarExtent)
        width = self.content.native.minimumSizeHint().width() + extent
        return QSize(width, super().minimumSizeHint().height())


def create_accordion(sections: Sequence[CollapsibleSection]) -> Container:
    """Stack `sections`. Expanding one collapses the others, so the dock fits a laptop screen."""
    for section in sections:
        for other in sections:
            if other is not section:
                section.heading.clicked.connect(partial(other.set_expanded, False), max_args=0)
    return create_container(sections)
