import csv
import os
import shutil
import signal
from dataclasses import dataclass, replace
from pathlib import Path

import nibabel as nib
import numpy as np
import pytest
import tifffile
import zarr
from PIL import Image

import napari_graphseg as gs
from napari_graphseg.io import lazy_arrays, read_image
from napari_graphseg.methods import METHODS
from napari_graphseg.options import Options, option

METHOD_FLAG = "-m random-walker"


def run_random_walker(image, seeds, **options):
    return gs.segment(image, seeds, "random-walker", **options).labels


@pytest.fixture
def segment_calls(monkeypatch):
    """Replace `segment` with a function that records its arguments and returns the seeds."""
    recorded_calls = []

    def record_call(image, seeds, method, **options):
        recorded_calls.append({"image": image, "seeds": seeds, **options})
        return gs.Result(np.asarray(seeds), lambda: None)

    monkeypatch.setattr("napari_graphseg.session.segment", record_call)
    return recorded_calls


def test_all_outputs_match_library(graphseg, disk):
    extras = "--overlay o.png --table t.csv --confidence c.nrrd"
    captured = graphseg(
        f"segment disk.tif {METHOD_FLAG} --beta 2 seeds.tif -o out.png --sigma auto {extras}"
    )
    assert "YX 48x64" in captured.out
    assert not captured.err
    expected = gs.segment(disk.image, disk.seeds, "random-walker", beta=2)
    np.testing.assert_array_equal(Image.open("out.png"), expected.labels)
    np.testing.assert_array_equal(read_image("c.nrrd").data, expected.confidence)
    assert Image.open("o.png").size == (64, 48)
    rows = list(csv.DictReader(Path("t.csv").read_text("utf-8-sig").splitlines()))
    assert [int(row["pixels"]) for row in rows] == np.bincount(expected.labels.ravel())[1:].tolist()


def test_labels_are_independent_of_file_formats(graphseg, disk):
    zarr.create_array("disk.zarr", data=disk.image, chunks=(16, 16))
    Image.fromarray(disk.image).convert("P").save("disk.png")
    Image.fromarray(np.array([[255] * 3, [255, 0, 0], [0, 0, 255]], np.uint8)[disk.seeds]).save(
        "s.png"
    )
    rows = [f"{x},{y},{disk.seeds[y, x]}" for y, x in np.argwhere(disk.seeds)]
    Path("s.csv").write_text("\n".join(["x,y,label", *rows]))
    for files in ("disk.zarr seeds.tif", "disk.png s.png", "disk.tif s.csv"):
        assert not graphseg(f"segment {files} -o out.tif {METHOD_FLAG} -q").out
        np.testing.assert_array_equal(
            tifffile.imread("out.tif"), run_random_walker(disk.image, disk.seeds)
        )


def test_volume_uses_spacing_and_mask_and_keeps_affine(graphseg, disk):
    image = np.stack([disk.image] * 5)
    seeds = np.pad(disk.seeds[None], ((2, 2), (0, 0), (0, 0)))
    mask = np.ones_like(seeds)
    mask[..., 60:] = 0
    affine = nib.affines.from_matvec(np.diag([-0.5, 0.5, 4]), [1, 2, 3])
    for name, array in {"a": image, "s": seeds, "m": mask}.items():
        nib.save(nib.Nifti1Image(array.T, affine), f"{name}.nii.gz")
    graphseg(f"segment a.nii.gz s.nii.gz --mask m.nii.gz -o out/ --overlay out/ {METHOD_FLAG}")
    output = nib.load("out/a-labels.nii.gz")
    np.testing.assert_array_equal(output.affine, affine)
    np.testing.assert_array_equal(
        output.get_fdata().T, run_random_walker(image, seeds, spacing=(8, 1, 1), mask=mask)
    )
    assert Image.open("out/a-overlay.png").size == (3 * 68, 2 * 52)


@pytest.mark.parametrize("is_spilled", [False, True])
def test_frames_are_segmented_independently(graphseg, disk, monkeypatch, is_spilled):
    if is_spilled:
        monkeypatch.setattr(lazy_arrays, "MAX_EAGER_BYTES", 4000)
    frames = np.stack([disk.image, disk.image, disk.image[::-1]])
    tifffile.imwrite("t.ome.tif", frames, metadata={"axes": "TYX"})
    graphseg(f"segment t.ome.tif seeds.tif -o all.zarr {METHOD_FLAG}")
    np.testing.assert_array_equal(
        read_image("all.zarr").data, [run_random_walker(frame, disk.seeds) for frame in frames]
    )

    Path("s.csv").write_text("t,x,y,label\n0,2,2,1\n0,30,24,2\n2,2,2,1\n2,30,24,7")
    captured = graphseg(
        f"segment t.ome.tif s.csv -o some.tif --table t.csv --overlay o.png {METHOD_FLAG}"
    )
    assert "1 of 3 frames have no seeds" in captured.out
    output = read_image("some.tif", lazy=False)
    assert (output.axes, output.data[:, 24, 33].tolist()) == ("TYX", [2, 0, 7])
    assert not list(Path().glob("*work*"))


def test_channels_are_rgb_only_for_color_samples(graphseg, disk, segment_calls):
    channels = np.stack([disk.image, disk.image // 2, disk.image // 3])
    tifffile.imwrite("c.tif", channels, imagej=True, metadata={"axes": "CYX"})
    Image.fromarray(channels.transpose(1, 2, 0)).convert("RGBA").save("rgba.png")
    Image.fromarray(channels.transpose(1, 2, 0)).quantize(8).save("palette.png")
    for image in ("c.tif", "rgba.png", "palette.png", "c.tif --channels 1", "c.tif --channels 2,0"):
        graphseg(f"segment {image} seeds.tif -o out.tif")
    assert [call["rgb"] for call in segment_calls] == [False, True, True, False, False]
    assert [call["image"].shape[2:] for call in segment_calls] == [(3,), (3,), (3,), (), (2,)]
    np.testing.assert_array_equal(segment_calls[3]["image"], channels[1])
    assert "0 to 2" in graphseg.get_error_line("segment c.tif seeds.tif -o out.tif --channels 3")


def test_missing_z_step_requires_spacing_flag(graphseg, disk, segment_calls):
    metadata = {"axes": "ZYX", "PhysicalSizeX": 0.2, "PhysicalSizeY": 0.2}
    tifffile.imwrite("a.ome.tif", np.stack([disk.image] * 5), metadata=metadata)
    tifffile.imwrite("s.tif", np.stack([disk.seeds] * 5))
    assert "none along Z. Give --spacing Z,Y,X" in graphseg.get_error_line(
        "segment a.ome.tif s.tif -o o.tif"
    )
    graphseg("segment a.ome.tif s.tif -o o.tif --spacing 900,200,200 --unit nm")
    assert segment_calls[0]["spacing"] == [900, 200, 200]
    assert read_image("o.tif").units["Z"] == "nanometer"


def test_array_option_is_read_from_file(graphseg, disk, segment_calls, monkeypatch):
    @dataclass(frozen=True, kw_only=True)
    class ArrayOptions(Options):
        guide: np.ndarray | None = option(None, "A map.")
        strict: bool = option(True, "100% so.")

    monkeypatch.setitem(
        METHODS, "guided", replace(METHODS["random-walker"], name="guided", options=ArrayOptions)
    )
    graphseg("segment disk.tif seeds.tif -o out.tif -m guided --guide {name}.tif --no-strict")
    np.testing.assert_array_equal(segment_calls[0]["guide"], disk.image)
    assert segment_calls[0]["strict"] is False
    line = graphseg.get_error_line("segment disk.tif seeds.tif -o out.tif -m guided --beta 1", 2)
    assert "guided has no option --beta. It takes --guide, --strict" in line


def test_batch_continues_after_failures_and_lists_them(graphseg, disk):
    for directory in ("in", "seeds"):
        Path(directory).mkdir()
    for name in "abcd":
        shutil.copy("disk.tif", f"in/{name}.tif")
    for name in ("a.tif", "b.tif", "d_seeds.tif"):
        shutil.copy("seeds.tif", f"seeds/{name}")
    os.truncate("in/b.tif", 900)
    truncated_line, missing_seeds_line, summary_line = graphseg(
        f"segment in seeds -o out {METHOD_FLAG}", 3
    ).err.splitlines()
    assert "truncated" in truncated_line
    assert "no file named c" in missing_seeds_line
    assert summary_line == f"graphseg: 2 of 4 failed: {Path('in/b.tif')}, {Path('in/c.tif')}"
    assert sorted(os.listdir("out")) == ["a-labels.ome.tif", "d-labels.ome.tif"]

    graphseg(f"segment in/[ac].tif seeds.tif --same-seeds -o more/{{name}}.png {METHOD_FLAG}")
    assert sorted(os.listdir("more")) == ["a.png", "c.png"]
    graphseg("segment in/b.tif in/c.tif seeds/{name}.tif -o out", 1)


@pytest.mark.parametrize(
    ("command_line", "cause"),
    [
        ("disk.tif seeds.tif -o disk.tif", "would change the input"),
        ("disk.tif seeds.tif -o out.tif --table ./seeds.tif", "would change the input"),
        ("disk.tif big.tif {name}.tif -o big.tif --overlay {name}.png", "would change the input"),
        ("disk.tif seeds.tif -o out.jpg", "suffix must be"),
        ("disk.tif big.tif -o out.png", "70000 exceeds"),
        ("disk.tif missing.csv -o out.png", "No such file"),
    ],
)
def test_invalid_paths_are_refused_before_segmentation(
    graphseg, disk, segment_calls, command_line, cause
):
    tifffile.imwrite("big.tif", disk.seeds * np.uint32(35000))
    expected_contents = {path: path.read_bytes() for path in Path().iterdir()}
    assert cause in graphseg.get_error_line(f"segment {command_line}")
    assert not segment_calls
    assert {path: path.read_bytes() for path in Path().iterdir()} == expected_contents


def test_sigterm_during_write_leaves_no_files(graphseg, disk, segment_calls, monkeypatch):
    monkeypatch.setattr("os.fsync", lambda _: signal.raise_signal(signal.SIGTERM))
    assert "interrupted" in graphseg.get_error_line("segment disk.tif seeds.tif -o out.tif", 130)
    assert sorted(os.listdir()) == ["disk.tif", "seeds.tif"]
