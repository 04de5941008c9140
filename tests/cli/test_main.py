import subprocess
import sys

import numpy as np
import pytest
import tifffile
from PIL import Image

from napari_graphseg import samples
from napari_graphseg.automatic import AUTOMATIC_METHODS
from napari_graphseg.cli import COMMAND_SUMMARIES, main
from napari_graphseg.methods import METHODS
from napari_graphseg.options import describe


@pytest.mark.parametrize("command", [[], *([name] for name in COMMAND_SUMMARIES)])
def test_help_imports_no_heavy_library(pytestconfig, command):
    script = (
        "import atexit, sys; atexit.register(lambda: print('modules:', *sys.modules));"
        f"from napari_graphseg.cli import main; main({[*command, '--help']})"
    )
    stdout, _, loaded_modules = subprocess.check_output(
        [sys.executable, "-c", script], cwd=pytestconfig.rootpath / "src", text=True
    ).partition("modules:")
    assert stdout.startswith(" ".join(["usage: graphseg", *command]))
    heavy_modules = {
        "numba",
        "napari",
        "qtpy",
        "skimage",
        "scipy",
        "dask",
        "zarr",
        "tifffile",
        "cv2",
    }
    assert not heavy_modules & set(loaded_modules.split())


@pytest.mark.parametrize(
    ("command", "methods"), [("segment", METHODS), ("auto", AUTOMATIC_METHODS)]
)
def test_every_declared_option_has_a_flag(capsys, command, methods):
    with pytest.raises(SystemExit):
        main([command, "--help"])
    stdout = capsys.readouterr().out
    for method in methods.values():
        for spec in describe(method.options):
            assert spec.supplied or f"--{spec.name.replace('_', '-')}" in stdout


@pytest.mark.parametrize(
    ("command_line", "cause"),
    [
        ("", "COMMAND is missing"),
        ("segmint", "invalid choice"),
        ("segment a.tif", "required"),
        ("segment a.tif b.tif -o c.tif --method walker", "random-walker"),
        ("segment a.tif b.tif -o c.tif -m random-walker --beta -1", "out of range"),
        (
            "segment a.tif b.tif -o c.tif -m random-walker --beta high",
            "expected a number. See --beta",
        ),
        ("segment a.tif b.tif -o c.tif -m random-walker --beta=", "--beta is empty"),
        ("segment a.tif b.tif -o c.tif --spacing 1x2", "comma-separated"),
        ("segment a.tif b.tif c.tif -o out", "--same-seeds"),
        ("auto a.tif b.tif -o c.tif", "written twice"),
        ("auto a/x.tif b/x.tif -o out", "written twice"),
        ("inpaint a.tif b.tif -o c.tif --margin 3", "Without --strokes"),
        ("colorize a.tif b.tif -o c.tif --color 1=ornage", "1=orange"),
    ],
)
def test_usage_error_is_one_line_with_status_2(graphseg, command_line, cause):
    assert cause in graphseg.get_error_line(command_line, 2)


def test_demo_without_display_writes_files(monkeypatch, tmp_path, capsys):
    monkeypatch.delenv("DISPLAY", raising=False)
    monkeypatch.delenv("WAYLAND_DISPLAY", raising=False)
    on_linux = sys.platform == "linux"
    assert main(["demo", "-o", str(tmp_path), *([] if on_linux else ["--no-viewer"])]) == 0
    stdout = capsys.readouterr().out
    assert ("no display" in stdout) == on_linux
    assert "coins-overlay.png" in stdout

    areas = np.bincount(tifffile.imread(tmp_path / "coins-labels.tif").ravel())
    coins = areas[samples.BACKGROUND + 1 :]
    assert len(coins) == 24
    assert 1000 < np.median(coins) < 2000
    color_image = np.array(Image.open(tmp_path / "coins-overlay.png"))
    assert color_image.shape == (303, 384, 3)
    assert (color_image[54, 44] != color_image[56, 100]).any()


def test_uncreatable_output_directory_is_one_error_line(tmp_path, capsys):
    (tmp_path / "existing-file").touch()
    assert main(["demo", "--no-viewer", "-o", str(tmp_path / "existing-file")]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert "existing-file" in line
