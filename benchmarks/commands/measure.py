"""Measure the accuracy and speed of `measure_objects`, and the latency of the object table.

shapes  The relative errors on ellipsoids, for several voxel sizes.
speed   The CPU time for 10,000 objects, beside that of `regionprops_table`.
table   The latency of each action on 50,000 rows, in a real viewer. It needs a display.
"""

import argparse
from collections.abc import Callable
from functools import partial

import numpy as np
from scipy.special import ellipe, elliprg
from skimage.measure import regionprops_table

import napari_graphseg as gs
from benchmarks.timing import read_clocks

_CELL_SIDE = 16
_REPEAT_COUNT = 3
_PLACEMENT_COUNT = 8
_BASIC_PROPERTIES = ["label", "area", "centroid", "intensity_mean"]
_OTHER_INTENSITY_PROPERTIES = ["intensity_min", "intensity_max", "intensity_std"]
_SEMI_AXES = [(24, 24, 24), (8, 8, 8), (16, 32, 32), (48, 16, 16), (30, 30), (20, 60), (60, 20)]


def configure_parser(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("mode", choices=["shapes", "speed", "table"])


def run_benchmark(arguments: argparse.Namespace) -> None:
    {"shapes": score_shapes, "speed": time_library, "table": time_table}[arguments.mode]()


def score_shapes() -> None:
    """Print the mean errors over random subpixel positions."""
    rng = np.random.default_rng(0)
    for radii in map(np.array, _SEMI_AXES):
        if len(radii) == 3:
            size = 4 / 3 * np.pi * radii.prod()
            expected = {"volume": size, "surface_area": 3 * size * elliprg(*(1.0 / radii**2))}
        else:
            perimeter = 4 * radii.max() * ellipe(1 - (radii.min() / radii.max()) ** 2)
            expected = {"area": np.pi * radii.prod(), "perimeter": perimeter}
        expected |= {"major_axis_length": 2 * radii.max(), "solidity": 1}
        for ratio in (1, 4):
            spacing = (ratio, 1, 1)[: len(radii)]
            errors = []
            for _ in range(_PLACEMENT_COUNT):
                steps = spacing / radii
                axes = [np.arange(-1 - step * rng.random(), 1, step) for step in steps]
                mask = sum(axis**2 for axis in np.ix_(*axes)) <= 1
                row = gs.measure_objects(mask, spacing=spacing).iloc[0]
                errors.append([row[name] / value - 1 for name, value in expected.items()])
            means = zip(expected, np.mean(errors, axis=0), strict=True)
            print(radii, f"{ratio}:1", *(f"{name} {error:+.1%}" for name, error in means))


def make_objects(counts: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
    """Return a grid of `counts` disks or balls of random radii, and a noise image."""
    rng = np.random.default_rng(0)
    indices = np.ix_(*(np.arange(count * _CELL_SIDE) for count in counts))
    cells = tuple(index // _CELL_SIDE for index in indices)
    distances = sum(np.float32(index % _CELL_SIDE - 7.3) ** 2 for index in indices)
    radii = rng.uniform(3, 7.5, counts).astype(np.float32)
    ids = np.arange(1, radii.size + 1, dtype=np.int32).reshape(counts)
    labels = ids[cells] * (distances < (radii**2)[cells])
    return labels, rng.integers(0, 4096, labels.shape, np.uint16)


def time_library() -> None:
    for counts in ((100, 100), (16, 25, 25)):
        labels, image = make_objects(counts)
        properties = _BASIC_PROPERTIES + _OTHER_INTENSITY_PROPERTIES
        calls = {
            "measure_objects, shapes=False": partial(gs.measure_objects, shapes=False),
            "measure_objects, all columns": gs.measure_objects,
            "regionprops_table, mean only": partial(
                regionprops_table, properties=_BASIC_PROPERTIES
            ),
            "regionprops_table, all intensities": partial(regionprops_table, properties=properties),
        }
        for name, call in calls.items():
            seconds = min(_time_cpu(partial(call, labels, image)) for _ in range(_REPEAT_COUNT))
            print(labels.shape, name, f"{seconds:.3f} s", flush=True)


def time_table() -> None:
    """Print the CPU time of each action, including the repaint."""
    import napari
    from qtpy.QtCore import Qt
    from qtpy.QtTest import QTest

    from napari_graphseg.plugin.controls.table_button import show_object_table

    labels, image = make_objects((200, 250))
    gs.measure_objects(labels[:64, :64], image[:64, :64])
    viewer = napari.Viewer()
    viewer.add_image(image)
    layer = viewer.add_labels(labels)
    table = show_object_table(viewer)
    view = table.view

    def run_action(action: Callable[[], object]) -> None:
        action()
        QTest.qWait(1)
        while table.is_busy:
            QTest.qWait(5)

    actions = {
        "first measurement": lambda: None,
        "canvas redraw alone": layer.refresh,
        "sort": partial(view.sortByColumn, 2, Qt.SortOrder.DescendingOrder),
        "scroll": view.scrollToBottom,
        "histogram of another column": partial(setattr, table.filters.column, "value", "perimeter"),
        "filter": partial(table.filters.set_range, 25, 40),
        "color": partial(setattr, table.filters.use_colors, "value", True),
        "row to object": partial(view.row_activated.emit, 30000),
        "object to row": partial(table.select_object_at, (7, 7)),
        "update after a stroke": partial(layer.paint, (100, 100), 1),
    }
    for name, action in actions.items():
        print(name, f"{1000 * _time_cpu(partial(run_action, action)):.0f} ms", flush=True)
    print(table.count_label.value)
    viewer.close()


def _time_cpu(function: Callable[[], object]) -> float:
    start = read_clocks()
    function()
    return float((read_clocks() - start)[1])
