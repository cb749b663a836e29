from collections.abc import Mapping

import pytest

from reconciler.core.codec import dumps, loads, loads_or_none
from reconciler.core.frozen import Frozen


class Point(Frozen):
    x: int
    y: float = 0.0
    tags: tuple[str, ...] = ()


class Plot(Frozen):
    points: Mapping[str, Point] = {}


def test_fields_at_their_default_are_left_out():
    assert dumps(Plot({"a": Point(1, float("0"))})) == '{"points":{"a":{"x":1}}}'
    assert dumps(Plot()) == "{}"


def test_a_key_of_a_later_release_is_skipped():
    assert loads(Point, '{"x": 1, "y": 2, "later": true}') == Point(1, 2.0)


def test_a_path_that_is_not_utf8_comes_back():
    plot = Plot({"caf\udce9": Point(1, tags=("caf\udce9",))})
    assert loads(Plot, dumps(plot).encode()) == plot


@pytest.mark.parametrize("data", [{}, {"x": "1"}, {"x": 1, "tags": 3}, [1], None])
def test_data_of_another_shape_is_refused(data):
    with pytest.raises(ValueError, match=r"Expected|missing"):
        loads(Point, dumps(data))
    assert loads_or_none(Point, dumps(data)) is None
