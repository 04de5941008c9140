from decimal import Decimal

import numpy as np
from hypothesis import example, given
from hypothesis import strategies as st

from napari_graphseg.export.number_formatting import format_rows

MAX_MAGNITUDE = 2**63 - 1
INTEGERS = st.integers(-MAX_MAGNITUDE, MAX_MAGNITUDE)


@given(st.lists(st.tuples(INTEGERS, INTEGERS), max_size=5), st.integers(0, 30))
@example([(10**power, 1 - 10**power) for power in range(19)], 0)
@example([(MAX_MAGNITUDE, -1)], 30)
def test_rows_equal_decimal_formatting(rows, decimal_count):
    text, offsets = format_rows(np.int64(rows).reshape(-1, 2), b"[", b",", b"],", decimal_count)
    numbers = [[Decimal(value).scaleb(-decimal_count) for value in row] for row in rows]
    expected = [f"[{first:f},{second:f}]," for first, second in numbers]
    assert str(text, "ascii") == "".join(expected)
    assert np.diff(offsets).tolist() == list(map(len, expected))
