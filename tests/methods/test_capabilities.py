"""The capabilities that front ends query instead of naming options."""

import numpy as np
import pytest

from napari_graphseg.methods import METHODS, MethodCapabilities

SAM_CAPABILITIES = MethodCapabilities(
    has_expensive_setup=True, supports_downsampling=False, supports_unpainted_background=True
)


@pytest.mark.parametrize(
    ("method", "options", "expected"),
    [
        ("graph-cut", {}, MethodCapabilities()),
        ("random-walker", {}, MethodCapabilities(supports_blockwise=True)),
        (
            "adaptive",
            {"sam": False, "prior": None},
            MethodCapabilities(supports_blockwise=True, supports_unpainted_background=True),
        ),
        ("adaptive", {"prior": np.eye(3)}, MethodCapabilities(requires_seeds=False)),
        ("adaptive", {"sam": True}, SAM_CAPABILITIES),
        ("adaptive", {"prior": "sam"}, SAM_CAPABILITIES),
    ],
)
def test_capabilities_depend_on_the_options(method, options, expected):
    assert METHODS[method].get_capabilities(options) == expected


@pytest.mark.parametrize("options", [{"sam": True, "sigma": 2}, {"prior": "sam", "sigma": 2}])
def test_preview_options_disable_only_sam(options):
    assert METHODS["adaptive"].get_preview_options(options) == {"sam": False, "sigma": 2}
