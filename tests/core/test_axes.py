import pytest

from napari_graphseg.core.axes import AxisRole, guess_roles, validate_roles
from napari_graphseg.errors import InvalidInputError


@pytest.mark.parametrize(
    ("shape", "names", "hint_letters", "expected"),
    [
        ((3, 60, 60), "---", "---", "SSS"),
        ((9, 60, 60), "tyx", "---", "TSS"),
        ((9, 60, 60), "---", "TSS", "TSS"),
        ((60, 2, 256, 256), "----", "SSSS", "SCSS"),
        ((30, 20, 60, 60), "----", "----", "TSSS"),
        ((30, 20, 2, 60, 60), "-----", "-----", "TSCSS"),
        ((1, 3, 60, 60), "----", "----", "SSSS"),
    ],
)
def test_guess_roles_uses_names_then_hints_then_shape(shape, names, hint_letters, expected):
    hints = [None if letter == "-" else AxisRole(letter) for letter in hint_letters]
    assert guess_roles(shape, names, hints) == expected


@pytest.mark.parametrize(
    ("roles", "message"),
    [
        ("SSS", "each of 4 axes"),
        ("TZYX", "S, C or T"),
        ("SSSS", "4 spatial"),
        ("TTCC", "0 spatial"),
    ],
)
def test_validate_roles_names_cause(roles, message):
    with pytest.raises(InvalidInputError, match=message):
        validate_roles(roles, (2, 3, 4, 5))
