"""The dialog that selects among the many images of one file."""

from collections.abc import Sequence

from qtpy.QtWidgets import (
    QAbstractItemView,
    QApplication,
    QDialog,
    QDialogButtonBox,
    QLabel,
    QListWidget,
    QVBoxLayout,
)

from napari_graphseg.io.selection import SeriesInfo


def ask_series(name: str, choices: Sequence[SeriesInfo]) -> list[int]:
    """Return the indices that the user selects: none if cancelled, and all without a window."""
    window = QApplication.activeWindow()
    if window is None:
        return list(range(len(choices)))
    dialog = QDialog(window)
    dialog.setWindowTitle(f"Open {name}")
    series_list = QListWidget()
    series_list.setSelectionMode(QAbstractItemView.SelectionMode.ExtendedSelection)
    series_list.addItems(map(str, choices))
    series_list.setCurrentRow(0)
    series_list.itemDoubleClicked.connect(dialog.accept)
    buttons = QDialogButtonBox(
        QDialogButtonBox.StandardButton.Open | QDialogButtonBox.StandardButton.Cancel
    )
    buttons.accepted.connect(dialog.accept)
    buttons.rejected.connect(dialog.reject)
    layout = QVBoxLayout(dialog)
    layout.addWidget(QLabel(f"Select which of the {len(choices)} images to open."))
    layout.addWidget(series_list)
    layout.addWidget(buttons)
    is_accepted = dialog.exec()
    indices = sorted(index.row() for index in series_list.selectedIndexes())
    dialog.deleteLater()
    return indices if is_accepted else []
