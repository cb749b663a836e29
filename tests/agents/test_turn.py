"""A plain command's turn: the prompt, the reply, and what is left running afterwards."""

import os
import signal

import pytest

from reconciler.agents.results import Outcome
from reconciler.agents.turn import MAX_REPLY, run_turn
from reconciler.core.model import Launch
from tests.support.sandbox import alive


@pytest.fixture
def turn(box):
    def run(script, prompt="", timeout=30, **options):
        command = ("sh", "-c", script) if isinstance(script, str) else script
        options = {"cwd": str(box.root), "folder": str(box.home), "env": box.env} | options
        return run_turn(Launch(command=command), prompt, timeout=timeout, **options)

    return run


def test_the_prompt_goes_to_stdin_and_stdout_is_the_reply(turn, box):
    prompt = "$(touch ran) é\n" * 20_000
    result = turn("cat", prompt)
    assert (result.outcome, result.reply, result.exit_code) == (Outcome.OK, prompt.strip(), 0)
    assert os.listdir(box.home) == [".gitconfig"]


def test_a_command_need_not_read_its_prompt(turn):
    assert turn("echo fine", "x" * 2**20).reply == "fine"


def test_a_failure_gives_the_code_and_the_last_complaint(turn, capfd):
    result = turn("echo first >&2; echo no such table >&2; exit 3")
    assert (result.outcome, result.detail) == (Outcome.FAILED, "exited with code 3: no such table")
    assert capfd.readouterr().err == "first\nno such table\n"


def test_a_signal_is_told_from_an_exit_code(turn):
    result = turn("kill -TERM $$")
    assert (result.exit_code, result.detail) == (-signal.SIGTERM, "was killed by signal 15")


@pytest.mark.parametrize("options", [{"script": ("no-such-program",)}, {"script": "true", "cwd": "/no-such-folder"}])
def test_what_cannot_start_is_a_failure_that_names_the_cause(turn, options):
    result = turn(**options)
    assert result.outcome is Outcome.FAILED
    assert "cannot start" in result.detail and "no-such-" in result.detail


def test_the_program_is_found_on_the_path_that_it_is_given(turn, box):
    box.script("greet", "echo hello")
    assert turn(("greet",)).reply == "hello"


def test_the_time_limit_ends_even_an_orphan_that_ignores_sigterm(turn, box):
    box.script("stubborn", "trap '' TERM; echo $$ > orphan; exec sleep 600")
    result = turn("(setsid stubborn &); echo so far; sleep 600", timeout=1.5)
    assert (result.outcome, result.reply) == (Outcome.TIMED_OUT, "so far")
    assert not alive(int((box.root / "orphan").read_text()))


def test_a_finished_turn_leaves_nothing_and_spares_the_callers_other_children(turn, box):
    bystander = box.start(["sleep", "600"])
    result = turn("setsid sleep 600 & echo $!")
    assert result.outcome is Outcome.OK
    assert not alive(int(result.reply))
    assert bystander.poll() is None


def test_an_interrupted_caller_takes_the_turn_with_it(turn, box):
    def leave(*_):
        raise SystemExit

    # The fork is guarded against the signals of a stop alone, so this one waits until it is over.
    script = f"echo $$ > pid; until [ -e go ]; do sleep 0.01; done; kill -USR1 {os.getpid()}; exec sleep 600"
    before = signal.signal(signal.SIGUSR1, leave)
    try:
        with pytest.raises(SystemExit):
            turn(script, started=lambda _: (box.root / "go").touch())
    finally:
        signal.signal(signal.SIGUSR1, before)
    assert not alive(int((box.root / "pid").read_text()))


def test_endless_output_keeps_its_end(turn):
    reply = turn("head -c 9000000 /dev/zero | tr '\\0' x; printf '\\377end'").reply
    assert reply.startswith("[earlier output was cut]") and reply.endswith("\ufffdend")
    assert len(reply) < MAX_REPLY + 100
