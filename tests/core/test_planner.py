"""The planner's cases as a table, and its safety rules on generated states."""

import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from reconciler.core.frozen import replace
from reconciler.core.model import Absence, Launch, Mode, OnChange, Supervision, Unit
from reconciler.core.observed import Exit, Observed, Run, Sighting
from reconciler.core.planner import mass_removal, plan
from reconciler.core.reasons import Action, Problem, Reason, State
from reconciler.core.report import Goal, Request

NOW = 1000.0
UNIT = Unit("a/lead", launch=Launch(command=("sleep",)), digest="new")
LISTENS = replace(UNIT, supervision=Supervision(listens=("tail",), grace=60))
RUN = Run("r", "new", pid=10, born=1, keeper=9, started=NOW - 10)
APPLY, WATCH, DOWN = Request(), Request(unattended=True), Request(Goal.DOWN)
PROBLEM = Problem(Reason.REPO_MISSING, "gone")


def ended(failures=0, ago=1.0, **how):
    return Sighting(replace(RUN, failures=failures, exit=Exit(**{"code": 1, "ended": NOW - ago, "ran": 1.0} | how)))


@pytest.mark.parametrize(
    ("unit", "seen", "request_", "expected"),
    [
        (UNIT, Sighting(), APPLY, "uncovered start"),
        (UNIT, Sighting(RUN), APPLY, "covered none"),
        (UNIT, Sighting(RUN), DOWN, "covered stop"),
        (UNIT, Sighting(held=True), WATCH, "held none"),
        (UNIT, Sighting(held=True), APPLY, "held start"),
        (UNIT, ended(), WATCH, "uncovered start"),
        (UNIT, ended(1, ago=4.9), WATCH, "backoff none"),
        (UNIT, ended(1, ago=5.1), WATCH, "uncovered start"),
        (UNIT, ended(3, ago=19), WATCH, "backoff none"),
        (UNIT, ended(3, ago=19), APPLY, "backoff start"),
        (UNIT, ended(4), APPLY, "crash-loop none"),
        (UNIT, ended(4, ran=600.0), WATCH, "uncovered start"),
        (UNIT, ended(4, stopped=True), WATCH, "uncovered start"),
        (replace(UNIT, digest="newer"), ended(4), WATCH, "uncovered start"),
        (replace(UNIT, supervision=Supervision(limit=99)), ended(50, ago=301), WATCH, "uncovered start"),
        (UNIT, ended(code=75), APPLY, "superseded none"),
        (UNIT, replace(ended(code=75), cleared=True), APPLY, "uncovered start"),
        (LISTENS, replace(ended(code=75), other_listeners=(5,)), APPLY, "covered none"),
        (LISTENS, Sighting(RUN), APPLY, "starting none"),
        (LISTENS, Sighting(replace(RUN, started=NOW - 61)), APPLY, "stalled none"),
        (LISTENS, Sighting(RUN, heard=True), APPLY, "tail-down none"),
        (LISTENS, Sighting(RUN, own_listeners=(11,), other_listeners=(5,)), APPLY, "doubled none"),
        (UNIT, Sighting(obstacle=PROBLEM), APPLY, "uncovered refuse"),
        (replace(UNIT, refusal=PROBLEM), Sighting(RUN), APPLY, "covered refuse"),
        (replace(UNIT, refusal=PROBLEM), Sighting(RUN), DOWN, "covered stop"),
        (replace(UNIT, absence=Absence(State.PARKED, "cold")), Sighting(RUN), APPLY, "parked stop"),
        (replace(UNIT, absence=Absence(State.UNWATCHED, "none")), Sighting(RUN), APPLY, "orphan none"),
    ],
)
def test_case(unit, seen, request_, expected):
    [verdict] = plan([unit], Observed({unit.id: seen}, NOW), request_)
    assert f"{verdict.state} {verdict.action}" == expected


@pytest.mark.parametrize(
    ("removed", "total", "refused"),
    [(0, 0, False), (1, 1, True), (2, 3, False), (2, 4, False), (3, 4, True), (3, 5, True)],
)
def test_what_counts_as_a_mass_removal(removed, total, refused):
    assert bool(mass_removal(removed, total)) is refused


NAMES = st.sampled_from([f"{name}/lead" for name in "abcde"])
CHECKS = st.sampled_from([(), ("check",)])
UNITS = st.lists(
    st.builds(
        Unit,
        id=NAMES,
        digest=st.just("new"),
        supervision=st.builds(Supervision, listens=CHECKS, busy=CHECKS, on_change=st.sampled_from(OnChange)),
        absence=st.sampled_from([None, None, Absence(State.PARKED, "cold"), Absence(State.UNWATCHED, "none")]),
        refusal=st.sampled_from([None, None, None, PROBLEM]),
    ),
    unique_by=lambda unit: unit.id,
)
RUNS = st.builds(
    replace,
    st.just(RUN),
    digest=st.sampled_from(["new", "old"]),
    mode=st.sampled_from([Mode.SERVICE, Mode.WAKE]),
    busy=CHECKS,
    failures=st.integers(0, 6),
    exit=st.none() | st.builds(Exit, code=st.sampled_from([0, 1, 75]), stopped=st.booleans(), ended=st.just(NOW - 1)),
)
SIGHTINGS = st.dictionaries(
    NAMES,
    st.builds(
        Sighting,
        run=st.none() | RUNS,
        other_listeners=st.sampled_from([(), (), (5,)]),
        held=st.booleans(),
        unknown=st.sampled_from([None, None, None, PROBLEM]),
        obstacle=st.sampled_from([None, None, None, PROBLEM]),
    ),
)
FLAGS = dict.fromkeys(["prune", "force", "unattended", "settled", "allow_mass_removal"], st.booleans())
REQUESTS = st.builds(Request, goal=st.sampled_from(Goal), restart=st.tuples(NAMES) | st.just(()), **FLAGS)


@given(UNITS, SIGHTINGS, REQUESTS, st.randoms(use_true_random=False))
def test_safety_rules(units, sightings, request_, shuffler: random.Random):
    verdicts = plan(units, Observed(sightings, NOW, 5), request_)
    declared = {unit.id: unit for unit in units}
    visible = {name for name, seen in sightings.items() if seen.live or seen.unknown}
    assert sorted(verdict.unit for verdict in verdicts) == sorted(declared.keys() | visible)
    shuffled = dict(shuffler.sample(list(sightings.items()), len(sightings)))
    assert set(plan(shuffler.sample(units, len(units)), Observed(shuffled, NOW, 5), request_)) == set(verdicts)
    for verdict in verdicts:
        seen, unit = sightings.get(verdict.unit, Sighting()), declared.get(verdict.unit)
        if verdict.action in (Action.START, Action.RESTART):
            assert not (seen.unknown or seen.obstacle or unit.refusal or unit.absence)
        if verdict.action is Action.START:
            assert not seen.live and not seen.other_listeners
        if verdict.action in (Action.STOP, Action.RESTART):
            assert seen.live and not seen.unknown
            assert request_.settled or verdict.unit in request_.restart
            running = unit and not unit.absence
            can_be_busy = seen.live.mode is Mode.WAKE or (unit.supervision.busy if running else seen.live.busy)
            allowed = request_.force or (running and unit.supervision.on_change is OnChange.RESTART)
            assert verdict.if_idle or allowed or not can_be_busy


@given(UNITS, SIGHTINGS)
def test_a_second_apply_does_nothing(units, sightings):
    request = Request(prune=True, force=True, allow_mass_removal=True)
    after = dict(sightings)
    for verdict in plan(units, Observed(sightings, NOW), request):
        if verdict.action in (Action.START, Action.RESTART):
            after[verdict.unit] = Sighting(RUN)
        elif verdict.action is Action.STOP:
            after[verdict.unit] = ended(stopped=True)
    assert {verdict.action for verdict in plan(units, Observed(after, NOW), request)} <= {Action.NONE, Action.REFUSE}
