from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import tifffile
from numpy.testing import assert_array_equal
from synthetic_images import make_division_film

from napari_graphseg.io import lazy_arrays, read_image


@pytest.mark.parametrize("max_eager_bytes", [2**30, 20_000])
def test_labels_table_and_ctc(graphseg, monkeypatch, max_eager_bytes):
    monkeypatch.setattr(lazy_arrays, "MAX_EAGER_BYTES", max_eager_bytes)
    truth = make_division_film().truth
    metadata = {"axes": "TYX", "unit": "um", "finterval": 30}
    tifffile.imwrite("film.tif", truth, imagej=True, resolution=(2, 2), metadata=metadata)
    output = graphseg("track film.tif -o tracks.ome.tif --table tracks.csv --ctc ctc").out
    assert "tracks: 5; divisions: 1" in output
    assert_array_equal(read_image("tracks.ome.tif").data, np.maximum(truth, 1) - 1)
    table = pd.read_csv("tracks.csv")
    assert dict(zip(table["track"], table["parent"], strict=True)) == {1: 0, 2: 0, 3: 0, 4: 3, 5: 3}
    moving = table[table["track"] == 1]
    assert moving["time (s)"].tolist() == [0, 30, 60, 90, 120, 150]
    assert moving["speed (µm/s)"].tolist() == pytest.approx([np.nan] + [1 / 30] * 5, nan_ok=True)
    assert Path("ctc/res_track.txt").read_text().splitlines()[-1] == "5 3 5 3"


def test_planes_of_an_uncalibrated_stack_are_frames(graphseg):
    tifffile.imwrite("film.tif", make_division_film().truth)
    graphseg("track film.tif -o tracks --spacing 2,2")
    assert len(list(Path("tracks").glob("mask00?.tif"))) == 6


def test_invalid_input_and_output(graphseg, disk):
    assert "expected TYX or TZYX" in graphseg.get_error_line("track seeds.tif -o tracks.csv")
    tifffile.imwrite("film.tif", make_division_film().truth)
    assert "input" in graphseg.get_error_line("track film.tif -o .")
