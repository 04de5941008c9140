"""The colors that are assigned to the labels of a strokes layer, and the list that edits them."""

from collections.abc import Iterable, Mapping

from napari.layers import Labels
from qtpy.QtCore import Qt, Signal
from qtpy.QtGui import QColor, QIcon, QPixmap
from qtpy.QtWidgets import QColorDialog, QListWidget, QListWidgetItem

Color = tuple[float, float, float]

_PALETTE_KEY = "graphseg_colors"
_MAX_LISTED_LABELS = 200
_LIST_HEIGHT_LINES = 4
_SWATCH_SIZE = 32
_INITIAL_DIALOG_COLOR = (0.8, 0.5, 0.3)


def get_palette(layer: Labels) -> dict[int, Color]:
    """Return the colors of the labels of `layer`, which are stored in its metadata."""
    return dict(layer.metadata.get(_PALETTE_KEY, {}))


def set_label_color(layer: Labels, label: int, color: Color) -> None:
    """Assign `color` to `label` and display it. Labels without a color are displayed in gray."""
    palette = get_palette(layer) | {label: color}
    layer.metadata[_PALETTE_KEY] = palette
    layer.colormap = {None: "gray", 0: "transparent", **palette}


class PaletteList(QListWidget):
    """One swatch for each label. The signals carry the label of the swatch."""

    label_clicked = Signal(int)
    label_double_clicked = Signal(int)

    def __init__(self) -> None:
        super().__init__()
        self.setFlow(self.Flow.LeftToRight)
        self.setWrapping(True)
        self.setResizeMode(self.ResizeMode.Adjust)
        self.setSpacing(2)
        self.setFixedHeight(_LIST_HEIGHT_LINES * self.fontMetrics().height())
        self.setToolTip("Click a color to paint with it. Double-click to change it.")
        self.itemClicked.connect(lambda item: self.label_clicked.emit(_get_label(item)))
        self.itemDoubleClicked.connect(
            lambda item: self.label_double_clicked.emit(_get_label(item))
        )
        self._entries: dict[int, Color | None] = {}

    def show_labels(self, painted_labels: Iterable[int], palette: Mapping[int, Color]) -> None:
        """List the labels that are painted or have a color."""
        labels = sorted({*painted_labels, *palette})[:_MAX_LISTED_LABELS]
        entries = {label: palette.get(label) for label in labels}
        if entries == self._entries:
            return
        self._entries = entries
        self.clear()
        for label, color in entries.items():
            item = QListWidgetItem(f"{label}: no color" if color is None else str(label), self)
            item.setData(Qt.ItemDataRole.UserRole, label)
            if color is not None:
                item.setIcon(_create_swatch(color))

    def ask_color(self, label: int, current_color: Color | None) -> Color | None:
        """Open a dialog for the color of `label`. Return None if it is cancelled."""
        initial_color = QColor.fromRgbF(*(current_color or _INITIAL_DIALOG_COLOR))
        color = QColorDialog.getColor(initial_color, self, f"Color of label {label}")
        return (color.redF(), color.greenF(), color.blueF()) if color.isValid() else None


def _create_swatch(color: Color) -> QIcon:
    pixmap = QPixmap(_SWATCH_SIZE, _SWATCH_SIZE)
    pixmap.fill(QColor.fromRgbF(*color))
    icon = QIcon(pixmap)
    icon.addPixmap(pixmap, QIcon.Mode.Selected)  # Qt would otherwise tint a selected swatch.
    return icon


def _get_label(item: QListWidgetItem) -> int:
    return int(item.data(Qt.ItemDataRole.UserRole))
