"""Series, datasets and directories as images on the command line."""

import gzip
from pathlib import Path

import numpy as np
import pytest
import tifffile
from instrument_files import PATIENT_TEXT, write_dicom_series, write_hdf5
from numpy.testing import assert_array_equal

from napari_graphseg import read_image

TRUTH = np.ones((4, 12, 16), np.uint8)
TRUTH[:, :, 9:] = 2
VOLUME = 100 * TRUTH.astype(np.uint16)
SEEDS = np.zeros_like(TRUTH)
SEEDS[1, 6, [2, 13]] = 1, 2
METHOD = "--method forest-prim"


@pytest.fixture(autouse=True)
def _seed_file(graphseg):
    tifffile.imwrite("seeds.tif", SEEDS, photometric="minisblack")


def test_directory_is_a_batch_without_stack(graphseg):
    for name, volume in (("scan.v2", VOLUME), ("strokes", SEEDS)):
        Path(name).mkdir()
        for index, plane in enumerate(volume, 8):
            tifffile.imwrite(f"{name}/{index}.tif", plane)
    assert "--stack" in graphseg.get_error_line("segment scan.v2 seeds.tif -o out/", 2)
    graphseg(f"segment scan.v2 strokes --stack -o out/ {METHOD}")
    assert_array_equal(read_image("out/scan.v2-labels.ome.tif").data, TRUTH)
    graphseg("measure out/scan.v2-labels.ome.tif scan.v2 --stack -o table.csv")
    assert len(Path("table.csv").read_text().splitlines()) >= 2


def test_dicom_series_is_chosen_and_no_patient_field_is_written(graphseg):
    write_dicom_series(Path("ct"), VOLUME[:2], 1)
    write_dicom_series(Path("ct"), VOLUME, 2)
    error_line = graphseg.get_error_line("segment ct seeds.tif --stack -o out/")
    assert "1: CT series 2" in error_line and "--series" in error_line
    for output in ("out/", "out/a.ome.tif", "out/a.nrrd", "out/a.ome.zarr --table out/a.csv"):
        graphseg(f"segment ct seeds.tif --stack --series 1 {METHOD} -o {output}")
    labels = read_image("out/ct-labels.nii.gz")
    assert_array_equal(labels.data, TRUTH)
    assert_array_equal(labels.affine, read_image("ct", series=1).affine)
    for path in filter(Path.is_file, Path("out").rglob("*")):
        content = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
        assert PATIENT_TEXT.encode() not in content


def test_hdf5_datasets_are_an_image_and_its_seeds(graphseg):
    write_hdf5("a.h5", {"raw": VOLUME, "strokes": SEEDS}, "zyx")
    for image in ("a.h5 --series raw", "a.h5/raw"):
        graphseg(f"segment {image} a.h5/strokes {METHOD} -o out/")
        assert_array_equal(read_image("out/a-labels.ome.tif").data, TRUTH)
