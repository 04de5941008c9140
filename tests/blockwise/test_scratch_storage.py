import ast

import numpy as np

from napari_graphseg.blockwise.scratch_storage import load_arrays, save_arrays


def test_arrays_round_trip_without_the_thread_unsafe_ast_module(tmp_path, monkeypatch):
    expected = {
        "flags": np.array([True, False, True]),
        "transposed": np.arange(12.0).reshape(3, 4).T,
        "strided": np.arange(9, dtype=np.uint16)[::2],
        "scalar": np.array(7),
        "empty": np.empty((0, 2), np.float32),
    }
    with monkeypatch.context() as patch:
        patch.delattr(ast, "parse")
        save_arrays(tmp_path / "0.arrays", expected)
        actual = load_arrays(tmp_path / "0.arrays", *expected)
    for array, expected_array in zip(actual, expected.values(), strict=True):
        np.testing.assert_array_equal(array, expected_array, strict=True)
        assert array.flags.writeable
        assert array.flags.aligned
