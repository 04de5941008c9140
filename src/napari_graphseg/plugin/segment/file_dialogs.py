"""The dialogs that choose a file and confirm its replacement."""

import re
from collections.abc import Mapping
from pathlib import Path

from napari.layers import Image
from qtpy.QtCore import Qt
from qtpy.QtWidgets import QFileDialog, QLineEdit, QMessageBox

from napari_graphseg.io.registry import TIFF, get_output_suffix, get_stem
from napari_graphseg.measurement.table import TABLE_SUFFIX
from napari_graphseg.plugin.segment.project_state import get_layer_path
from napari_graphseg.workspace.saving import SUFFIX

PROJECT_FORMATS = {SUFFIX: "GraphSeg project"}
TABLE_FORMATS = {TABLE_SUFFIX: "CSV"}
LABEL_FORMATS = {
    ".ome.tif": "OME-TIFF",
    ".tif": "ImageJ TIFF",
    ".ome.zarr": "OME-Zarr",
    ".nii.gz": "NIfTI",
    ".nrrd": "NRRD",
}
_SUFFIX_PARTS = re.compile(r"(\.(ome|tif|zarr|nii|gz|nrrd|seg|zip|geojson|stl|ply|obj))+$")


def propose_project_path(image: Image) -> Path:
    """Name a project after the file of `image`, or else after the layer."""
    if image_path := get_layer_path(image):
        return Path(image_path).with_name(get_stem(Path(image_path)) + SUFFIX)
    return Path(re.sub(r'[\\/:*?"<>|]', "_", image.name) + SUFFIX)


def propose_label_suffix(image: Image) -> str:
    """Return the suffix of the label format that matches the file of `image`."""
    image_path = get_layer_path(image)
    return get_label_suffix(Path(image_path)) if image_path else TIFF.suffixes[0]


def get_label_suffix(image_path: Path) -> str:
    """Return the suffix of the label format that matches the format of `image_path`."""
    suffix = get_output_suffix(image_path)
    return suffix if suffix in LABEL_FORMATS else TIFF.suffixes[0]


def ask_save_path(title: str, proposed_path: Path, formats: Mapping[str, str]) -> Path | None:
    """Ask for an output path. `formats` maps suffixes to titles. Return None if cancelled."""
    filters = _create_name_filters(formats)
    dialog = QFileDialog(None, title, str(proposed_path), ";;".join(filters))
    dialog.setAcceptMode(QFileDialog.AcceptMode.AcceptSave)

    def apply_filter(name_filter: str) -> None:
        dialog.setDefaultSuffix(filters[name_filter].removeprefix("."))
        # Qt's own dialog replaces only the last part of a suffix such as ".nii.gz".
        if (name_field := dialog.findChild(QLineEdit, "fileNameEdit")) is not None:
            name_field.setText(_SUFFIX_PARTS.sub("", name_field.text()) + filters[name_filter])

    initial_filter = next(key for key in filters if proposed_path.name.endswith(filters[key]))
    dialog.selectNameFilter(initial_filter)
    dialog.setDefaultSuffix(filters[initial_filter].removeprefix("."))
    dialog.selectFile(proposed_path.name)
    dialog.filterSelected.connect(apply_filter)
    return Path(dialog.selectedFiles()[0]) if dialog.exec() else None


def ask_project_path() -> Path | None:
    """Ask for a project to open. Return None if cancelled."""
    return _ask_open_path("Open project", PROJECT_FORMATS)


def ask_annotation_path() -> Path | None:
    """Ask for seeds or objects to import. Return None if cancelled."""
    return _ask_open_path("Import", {"": "ImageJ ROIs, GeoJSON, labels or points"})


def ask_model_path() -> Path | None:
    """Ask for a model to load. Return None if cancelled."""
    return _ask_open_path("Load model", _get_model_formats())


def ask_model_output(image: Image) -> Path | None:
    """Ask where to save a model that was fitted to `image`. Return None if cancelled."""
    formats = _get_model_formats()
    (suffix,) = formats
    return ask_save_path("Save model", propose_project_path(image).with_suffix(suffix), formats)


def ask_directory(title: str, image: Image | None) -> Path | None:
    """Ask for a directory, starting at that of `image`. Return None if cancelled."""
    initial_path = "" if image is None else str(propose_project_path(image).parent)
    path = QFileDialog.getExistingDirectory(None, title, initial_path)
    return Path(path) if path else None


def confirm_overwrite(cause: str) -> bool:
    """Show why a file was not written, and ask whether to replace it. The default is no."""
    buttons = QMessageBox.StandardButton
    dialog = QMessageBox(QMessageBox.Icon.Warning, "Replace the file?", cause)
    dialog.setTextFormat(Qt.TextFormat.PlainText)
    dialog.setInformativeText("Replace it? Its current contents will be lost.")
    dialog.setStandardButtons(buttons.Yes | buttons.No)
    dialog.setDefaultButton(buttons.No)
    return bool(dialog.exec() == buttons.Yes)


def _ask_open_path(title: str, formats: Mapping[str, str]) -> Path | None:
    path, _ = QFileDialog.getOpenFileName(None, title, "", ";;".join(_create_name_filters(formats)))
    return Path(path) if path else None


def _get_model_formats() -> dict[str, str]:
    from napari_graphseg.models import MODEL_SUFFIX  # defers importing numba

    return {MODEL_SUFFIX: "GraphSeg model"}


def _create_name_filters(formats: Mapping[str, str]) -> dict[str, str]:
    return {f"{title} (*{suffix})": suffix for suffix, title in formats.items()}
