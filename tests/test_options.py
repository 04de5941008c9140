"""The validation and text parsing of declared options."""

from dataclasses import dataclass

import numpy as np
import pytest

from napari_graphseg.errors import InvalidInputError
from napari_graphseg.options import Options, describe, option


@dataclass(frozen=True, kw_only=True)
class ExampleOptions(Options):
    beta: float = option(1.0, "", low=0.0, high=10.0)
    radius: int | None = option(None, "", low=1)
    mode: str | None = option(None, "", choices=("auto", "exact"))
    soft: bool = option(False, "")
    guide: np.ndarray | None = option(None, "", keywords=("model",))


SPECS = {spec.name: spec for spec in describe(ExampleOptions)}


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("beta", " 1e-6 ", 1e-6),
        ("beta", "", 1.0),
        ("radius", "3", 3),
        ("radius", "", None),
        ("radius", "auto", None),
        ("mode", "auto", "auto"),
        ("soft", "False", False),
        ("guide", "model", "model"),
    ],
)
def test_parse_text_converts_to_declared_type(name, text, expected):
    value = SPECS[name].parse_text(text)
    assert value == expected
    assert type(value) is type(expected)


@pytest.mark.parametrize(
    ("name", "text"), [("beta", "auto"), ("beta", "2,5"), ("radius", "2.5"), ("soft", "maybe")]
)
def test_parse_text_error_names_option_and_text(name, text):
    with pytest.raises(InvalidInputError, match=f"{name}='{text}' is invalid") as caught:
        SPECS[name].parse_text(text)
    assert caught.value.parameter == name


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        ({"beta": 11}, "out of range"),
        ({"beta": np.nan}, "out of range"),
        ({"beta": None}, "expected a number"),
        ({"radius": 0}, "out of range"),
        ({"radius": 2.0}, "expected an integer"),
        ({"mode": "fast"}, "auto, exact"),
        ({"gamma": 1}, "Unknown option 'gamma'"),
    ],
)
def test_invalid_values_are_refused(values, cause):
    with pytest.raises(InvalidInputError, match=cause):
        ExampleOptions.parse(values)


def test_option_with_only_a_lower_bound_accepts_larger_values():
    assert ExampleOptions(radius=np.int64(10**6)).radius == 10**6
