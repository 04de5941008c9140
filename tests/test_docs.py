"""The manual's examples run, and the code that it names exists."""

import argparse
import ast
import re
import runpy
import shlex
from importlib import import_module
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
import tifffile
from PIL import Image
from synthetic_images import make_ball

import napari_graphseg as gs
from napari_graphseg.cli import main
from napari_graphseg.methods import METHODS
from napari_graphseg.samples import coffee

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]


def find_code_blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text("utf-8"), re.M | re.S)


def find_commands(page):
    lines = "".join(find_code_blocks(page, "sh")).replace("\\\n", "").splitlines()
    return [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("graphseg ")]


def parametrize_pages(examples):
    return pytest.mark.parametrize("page", list(filter(examples, PAGES)), ids=lambda p: p.name)


@parametrize_pages(lambda page: find_code_blocks(page, "python"))
@pytest.mark.usefixtures("_example_files")
def test_python_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.setenv("GRAPHSEG_AUTOSAVE", str(tmp_path / "autosave"))
    script = tmp_path / "example.py"
    script.write_text("\n".join(find_code_blocks(page, "python")), "utf-8")
    with mock.patch.dict(METHODS):  # One page registers a method.
        runpy.run_path(str(script), run_name="__main__")


@pytest.fixture
def _example_files(tmp_path, monkeypatch):
    """Change to a directory of small images and seeds, named as in the examples."""
    monkeypatch.chdir(tmp_path)
    for name in ("images", "seeds", "truth"):
        Path(name).mkdir()
    ball = make_ball((16, 48, 48))
    image = ball.image
    seeds = ball.seeds
    for name in ("stack.tif", "images/a.tif"):
        tifffile.imwrite(name, image)
    steps = {"PhysicalSizeZ": 2.0, "PhysicalSizeY": 0.5, "PhysicalSizeX": 0.5}
    tifffile.imwrite("stack.ome.tif", image, metadata={"axes": "ZYX", **steps})
    tifffile.imwrite("truth/a.tif", ball.truth.astype(np.uint8))
    tifffile.imwrite("seeds/a.tif", seeds)
    for name, array in (
        ("scan.nii.gz", (image.clip(0, 2) * 99).astype(int)),
        ("strokes.nii.gz", seeds),
    ):
        gs.write_labels(name, array)
    rows = [f"{z},{y},{x},{seeds[z, y, x]}\n" for z, y, x in np.argwhere(seeds)]
    for name in ("points.csv", "seeds/a_points.csv"):
        Path(name).write_text("z,y,x,label\n" + "".join(rows))

    photo = Image.fromarray(coffee().image[::4, ::4])
    for name in ("photo.jpg", "photo.png"):
        photo.save(name)
    photo.convert("L").save("grey.png")
    seeds = np.zeros((100, 150), np.uint8)
    seeds[2:5, 10:140], seeds[33:38, 65:80] = 1, 2
    tifffile.imwrite("seeds.tif", seeds)
    Image.fromarray(np.uint8([[0, 0, 0], [255, 0, 0], [0, 0, 255]])[seeds]).save("strokes.png")
    Image.fromarray(np.uint8(255) * (seeds == 2)).save("hole.png")


@parametrize_pages(find_commands)
@pytest.mark.usefixtures("_example_files")
def test_shell_examples_parse_and_run(page):
    for command, *arguments in find_commands(page):
        parser = argparse.ArgumentParser()
        import_module(f"napari_graphseg.cli.commands.{command}").add_arguments(parser)
        parser.parse_intermixed_args(arguments)
        if arguments and any(Path().glob(arguments[0])) and "--scheduler" not in arguments:
            assert main([command, *arguments]) == 0, arguments


@pytest.mark.parametrize("page", ["papers.md", "architecture.md"])
def test_source_references_exist(page):
    text = (ROOT / "docs" / page).read_text("utf-8")
    references = re.findall(r"`([\w/]+(?:\.py|/))(?:::(\w+))?`", text)
    assert references
    for name, member in references:
        path = ROOT / name if (ROOT / name).exists() else ROOT / "src" / "napari_graphseg" / name
        assert path.exists(), name
        if member:
            defined = [getattr(node, "name", "") for node in ast.parse(path.read_bytes()).body]
            assert member in defined, f"{name}::{member}"
