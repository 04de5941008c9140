"""``graphseg fit`` and ``graphseg predict``."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import tifffile
from distributed import LocalCluster
from example_images import assert_same_objects, make_field

import napari_graphseg as gs
from napari_graphseg.io import ImageFile, write_image
from napari_graphseg.workspace.saving import refer_to_image, save_work
from napari_graphseg.workspace.source import Source
from napari_graphseg.workspace.work import Work

PAINTED, _ = make_field(grid_shape=(2, 3))
TARGET, _ = make_field(seed=1, grid_shape=(2, 2))
PREDICT = "predict model images -o out --table all.csv"


@pytest.fixture(scope="module")
def model_data():
    return gs.fit(PAINTED.image, PAINTED.seeds, instances=True, class_names={2: "disk"}).to_bytes()


@pytest.fixture(autouse=True)
def _input_files(graphseg, model_data):
    Path("images").mkdir()
    tifffile.imwrite("images/a.tif", PAINTED.image)
    tifffile.imwrite("images/c.tif", TARGET.image)
    tifffile.imwrite("seeds.tif", PAINTED.seeds)
    Path("model").write_bytes(model_data)


def count_objects():
    return pd.read_csv("all.csv").groupby("image")["label"].count().to_dict()


def test_fit_predict_and_score(graphseg):
    graphseg("fit images/a.tif seeds.tif --instances --min-size 20 -o disks")
    assert gs.load_model("disks").options.min_size == 20
    graphseg("predict disks images/c.tif -o out")
    assert_same_objects(TARGET.truth, tifffile.imread("out/c-labels.ome.tif"))
    assert Path("out/c-overlay.png").exists()
    tifffile.imwrite("truth.tif", TARGET.truth * (TARGET.truth > 1))
    output = graphseg("score out/c-labels.ome.tif truth.tif").out
    assert "precision 0.7500  recall 1.0000  f1 0.8571" in output


def test_fit_from_a_project(graphseg):
    source = Source(arrays=(PAINTED.image,), names=("a",), roles="SS", spacing=(1, 1))
    work = Work(source=source, seeds=PAINTED.seeds, options={"instances": True})
    save_work("a.graphseg", work, refer_to_image(source, ["images/a.tif"]))
    graphseg("fit a.graphseg -o disks")
    assert_same_objects(TARGET.truth, gs.load_model("disks").predict(TARGET.image).labels)


def test_batch_continues_after_a_bad_file_and_resumes(graphseg):
    Path("images/b.tif").write_bytes(b"not an image")
    assert "b.tif" in graphseg(PREDICT, expected_status=3).err
    assert count_objects() == {"a.tif": 6, "c.tif": 4}
    first_table = pd.read_csv("all.csv")
    assert set(first_table["class"]) == {"disk"}
    assert not first_table["unlike examples"].any()

    tifffile.imwrite("images/b.tif", np.zeros((64, 64), np.uint8))
    assert graphseg(PREDICT).out.count("already done") == 2
    assert count_objects() == {"a.tif": 6, "b.tif": 0, "c.tif": 4}
    table = pd.read_csv("all.csv")
    assert table["image"][table["unlike examples"]].tolist() == ["b.tif"]
    resumed_rows = table[table["image"] != "b.tif"].reset_index(drop=True)
    pd.testing.assert_frame_equal(resumed_rows, first_table, check_dtype=False)

    tifffile.imwrite("images/c.tif", PAINTED.image)
    graphseg(PREDICT)
    assert count_objects()["c.tif"] == 6


def test_time_series_has_a_row_for_each_frame_and_object(graphseg):
    tifffile.imwrite("film.ome.tif", np.stack([TARGET.image] * 2), metadata={"axes": "TYX"})
    graphseg("predict model film.ome.tif -o out --table all.csv --no-overlay")
    assert pd.read_csv("all.csv")["frame"].tolist() == [0] * 4 + [1] * 4


def test_cluster_processes_small_files_whole_and_large_ones_in_blocks(graphseg):
    options = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": None}
    with LocalCluster(1, 1, processes=False, **options) as cluster:
        graphseg(f"{PREDICT} --memory 2.5MB --scheduler {cluster.scheduler_address}")
    assert count_objects() == {"a.tif": 6, "c.tif": 4}


@pytest.mark.parametrize(
    ("command", "status", "message"),
    [
        ("fit images/a.tif -o disks", 2, "SEEDS is missing"),
        ("fit images/a.tif seeds.tif -o seeds.tif --overwrite", 1, "would change the input"),
        ("fit images/a.tif seeds.tif -o images/c.tif", 1, "is not a model"),
        ("predict seeds.tif images -o out", 1, "seeds.tif is not a model"),
    ],
)
def test_invalid_arguments_name_the_cause(graphseg, command, status, message):
    assert message in graphseg.get_error_line(command, status)


def test_table_has_the_channel_names_of_the_file(graphseg):
    pixels = np.stack([PAINTED.image, PAINTED.image // 2])
    write_image("a.ome.tif", ImageFile(pixels, "CYX", channel_names=("DAPI", "FITC")))
    graphseg("predict model a.ome.tif --channels 0 -o out --table all.csv")
    assert list(pd.read_csv("all.csv").filter(regex="^mean")) == ["mean DAPI"]
    graphseg("measure out/a-labels.ome.tif a.ome.tif --channels 1,0 -o all.csv")
    means = pd.read_csv("all.csv").filter(regex="^mean")
    assert list(means) == ["mean FITC", "mean DAPI"]
    assert (means["mean FITC"] < means["mean DAPI"]).all()


def test_instances_are_found_in_frames_with_one_object_label(graphseg):
    object_seeds = PAINTED.seeds * (PAINTED.seeds == 2)
    background_seeds = np.zeros_like(object_seeds)
    background_seeds[0] = 1
    seeds = np.stack([object_seeds, background_seeds, 0 * object_seeds])
    options = {"imagej": True, "metadata": {"axes": "TYX"}}
    tifffile.imwrite("movie.tif", np.stack([PAINTED.image] * 3), **options)
    tifffile.imwrite("seeds.tif", seeds.astype(np.uint8), **options)
    output = graphseg("segment movie.tif seeds.tif --instances -o out.tif").out
    assert "frames with only one label stay 0: 1" in output
    labels = tifffile.imread("out.tif")
    assert_same_objects(PAINTED.truth, labels[0])
    assert not labels[1:].any()
