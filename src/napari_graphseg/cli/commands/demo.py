"""``graphseg demo``: segment a sample image."""

import argparse
import importlib.util
import os
import sys
from pathlib import Path

from napari_graphseg.cli.console import ExitStatus

_QT_BINDINGS = ("PyQt6", "PySide6", "PyQt5")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the arguments of ``graphseg demo``."""
    parser.add_argument("--no-viewer", action="store_true", help="write files even with a display")
    parser.add_argument(
        "-o",
        "--output",
        type=Path,
        default=Path("graphseg-demo"),
        metavar="DIRECTORY",
        help="the output directory (default: %(default)s)",
    )


def run_command(arguments: argparse.Namespace) -> ExitStatus:
    """Open the demo in napari, or write its result to files."""
    if not arguments.no_viewer:
        missing_requirement = _find_missing_viewer_requirement()
        if missing_requirement is None:
            from napari_graphseg.plugin.contributions.demo import run_demo

            run_demo()
            return ExitStatus.SUCCESS
        print(f"{missing_requirement}, so the result is written to files.")
    _write_demo_files(arguments.output)
    return ExitStatus.SUCCESS


def _find_missing_viewer_requirement() -> str | None:
    """Return the reason why napari cannot open a window, or None if it can."""
    has_display = os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY")
    if sys.platform not in ("darwin", "win32") and not has_display:
        return "There is no display"
    if not any(importlib.util.find_spec(name) for name in _QT_BINDINGS):
        return 'Qt is not installed (install it with pip install "napari[pyqt6]")'
    return None


def _write_demo_files(output_directory: Path) -> None:
    from napari_graphseg import samples
    from napari_graphseg.io import ImageFile, write_image, write_labels
    from napari_graphseg.session import segment
    from napari_graphseg.visualization import draw_overlay

    output_directory.mkdir(parents=True, exist_ok=True)
    sample = samples.coins()
    print("Segmenting the coins sample. The first run also compiles the solver.", flush=True)
    labels = segment(sample.image, sample.seeds).labels
    labels_path = output_directory / "coins-labels.tif"
    overlay_path = output_directory / "coins-overlay.png"
    write_labels(labels_path, labels)
    write_image(overlay_path, ImageFile(draw_overlay(sample.image, labels, sample.seeds), "YXS"))
    print(f"Labels:  {labels_path}\nOverlay: {overlay_path}")
