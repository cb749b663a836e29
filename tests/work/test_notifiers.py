import json
import subprocess
import sys

import pytest

from reconciler.core.model import SECRET_PREFIX, Desired, Notifier
from reconciler.host import applied
from reconciler.host.state import StateDir
from reconciler.work import notifiers
from tests.support.receivers import Recorder, WebReceiver
from tests.support.sandbox import until


@pytest.fixture
def state(box, monkeypatch):
    monkeypatch.setenv("HOME", str(box.home))
    made = StateDir(str(box.state))
    made.create()
    return made


def declare(state, *notify):
    desired = Desired("default", "fleet.yaml", notify=notify)
    applied.write(state, desired)
    return desired


def program(path):
    return Notifier(path.name, (str(path),))


def event(number=0):
    return {"event": "need", "message": f"question {number}"}


def test_a_burst_arrives_whole_and_in_order_through_one_courier(box, state):
    recorder = Recorder(
        box, also=f"echo $PPID >> {box.root}/parents; while [ ! -e {box.root}/go ]; do sleep 0.02; done"
    )
    desired = declare(state, program(recorder.path))
    for number in range(40):
        notifiers.send(state, desired, {}, event(number))
    (box.root / "go").touch()
    until(lambda: len(recorder.events()) == 40)
    assert [got["message"] for got in recorder.events()] == [f"question {number}" for number in range(40)]
    assert len(set((box.root / "parents").read_text().split())) == 1
    assert recorder.events()[0]["fleet"] == "default"


def test_a_damaged_message_does_not_hold_up_the_next(box, state):
    recorder = Recorder(box)
    desired = declare(state, program(recorder.path))
    notifiers.send(state, desired, {}, event(1))
    until(recorder.events)
    (queue,) = box.state.glob("notify/*/queue")
    (queue / "0-1").write_text('{"version": 1, "notifier": 3, "event": []}')
    notifiers.send(state, desired, {}, event(2))
    until(lambda: [got["message"] for got in recorder.events()] == ["question 1", "question 2"])


def test_delivery_outlives_the_sender_and_holds_none_of_its_pipes(box, state):
    recorder = Recorder(box, also=f"while [ ! -e {box.root}/go ]; do sleep 0.02; done")
    declare(state, program(recorder.path))
    code = f"""
from reconciler.host import applied, state
from reconciler.work import notifiers
state = state.StateDir({state.path!r})
notifiers.send(state, applied.read(state), {{}}, {event()!r})
"""
    subprocess.run([sys.executable, "-c", code], env=box.env, capture_output=True, timeout=20, check=True)
    assert recorder.events() == []
    (box.root / "go").touch()
    until(recorder.events)


def test_a_slow_notifier_delays_no_other_and_is_reported(box, state, monkeypatch):
    monkeypatch.setattr(notifiers, "SLOW", 0.2)
    recorder = Recorder(box)
    desired = declare(state, program(box.script("snail", "sleep 300")), program(recorder.path))
    notifiers.send(state, desired, {}, event())
    until(recorder.events)
    until(
        lambda: [found.message.partition(":")[0] for found in notifiers.troubles(state)] == ["notifier snail is slow"]
    )


def test_a_failure_shows_until_the_next_good_delivery_or_its_removal(box, state):
    flaky = program(box.script("flaky", f"[ -e {box.root}/fixed ] || {{ echo no signal >&2; exit 1; }}"))
    desired = declare(state, flaky, Notifier("gone", (f"{box.root}/gone",)))
    notifiers.send(state, desired, {}, event())
    expected = ["notifier flaky failed: no signal", "notifier gone could not be run: No such file or directory"]
    until(lambda: [found.message for found in notifiers.troubles(state)] == expected)
    (box.root / "fixed").touch()
    notifiers.send(state, declare(state, flaky), {}, event())
    until(lambda: not notifiers.troubles(state))


def test_a_webhook_that_a_failing_notifier_quotes_is_not_kept(box, state):
    desired = declare(state, program(box.script("post", "echo 404 from https://chat.invalid/hunter2 >&2; exit 1")))
    notifiers.send(state, desired, {}, event())
    until(
        lambda: [found.message for found in notifiers.troubles(state)] == ["notifier post failed: 404 from https://***"]
    )


def test_a_message_whose_courier_was_killed_goes_out_with_the_next_pass(box, state):
    first = box.root / "first"
    recorder = Recorder(box, also=f"[ -e {first} ] || {{ echo $PPID > {first}; kill -KILL $PPID; exit; }}")
    box.declare({"notify": [str(recorder.path)], "projects": {"notes": {"leadless": "unused"}}})
    box.run("apply")
    notifiers.send(state, applied.read(state), {}, event())
    until(lambda: first.exists() and not box.processes())
    box.run("apply")
    assert [got["message"] for got in until(recorder.events)] == ["question 0"]


def test_a_notifier_gets_none_of_the_secrets_that_its_sender_holds(box, state, monkeypatch):
    monkeypatch.setenv(f"{SECRET_PREFIX}abc", "hunter2")
    recorder = Recorder(box, also=f"env > {box.root}/env")
    notifiers.send(state, declare(state, program(recorder.path)), {"abc": "hunter2"}, event())
    until(recorder.events)
    assert "hunter2" not in (box.root / "env").read_text()


@pytest.mark.parametrize("status", [200, 500])
def test_an_apprise_url_is_delivered_and_its_credentials_are_stored_nowhere(box, state, status):
    with WebReceiver(status) as receiver:
        desired = declare(state, Notifier("json://", url="digest"))
        notifiers.send(state, desired, {"digest": f"json://me:hunter2@127.0.0.1:{receiver.port}/hook"}, event())
        body = json.loads(until(lambda: receiver.bodies)[0])
        until(lambda: list(box.state.glob("notify/*/last.json")))
    assert (body["title"], body["message"]) == ("fleet default: need", "question 0")
    assert ["refused" in found.message for found in notifiers.troubles(state) if "slow" not in found.message] == (
        [True] if status == 500 else []
    )
    until(lambda: not box.processes())
    assert not [path for path in box.state.rglob("*") if path.is_file() and b"hunter2" in path.read_bytes()]


def test_a_message_is_cut_to_what_its_service_takes(state):
    with WebReceiver() as receiver:
        desired = declare(state, Notifier("json://", url="digest"))
        long = {"event": "need", "message": "x" * 40_000}
        notifiers.send(state, desired, {"digest": f"json://127.0.0.1:{receiver.port}/"}, long)
        assert 1000 < len(json.loads(until(lambda: receiver.bodies)[0])["message"]) < 40_000
