from collections.abc import Mapping
from dataclasses import FrozenInstanceError, field, replace

import pytest

from reconciler.core.codec import decode, dumps
from reconciler.core.frozen import frozen


@frozen
class Point:
    x: int
    y: int = 0
    tags: tuple[str, ...] = ()


@frozen
class Plot:
    points: Mapping[str, Point] = field(default_factory=dict)


def test_records_compare_by_value_however_they_were_made():
    made = [Point(1, 2), Point(y=2, x=1), replace(Point(1), y=2), decode(Point, {"x": 1, "y": 2, "later": True})]
    assert len(set(made)) == 1
    assert made[0] != Point(1, 3) and made[0] != (1, 2, ())
    assert repr(made[-1]) == "Point(x=1, y=2, tags=())"
    assert dumps(Plot({"a": Point(1)})) == '{"points":{"a":{"x":1}}}' and dumps(Plot()) == "{}"


@pytest.mark.parametrize(("listed", "named"), [((), {}), ((), {"y": 1}), ((1, 2, (), 4), {}), ((1,), {"z": 1})])
def test_a_missing_or_unknown_field_is_refused(listed, named):
    with pytest.raises(TypeError, match="x, y, tags"):
        Point(*listed, **named)


def test_a_record_cannot_be_changed():
    with pytest.raises(FrozenInstanceError):
        Point(1).x = 2
