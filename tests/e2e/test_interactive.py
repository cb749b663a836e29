"""Leads in each real CLI's own terminal UI, on tmux."""

import re
import subprocess

import pytest

from reconciler.core import names
from reconciler.work.interactive_companion import NUDGE
from tests.support.agent_clis import each_cli, rate_limit, refuse, say, shell, tool
from tests.support.fleets import argvs
from tests.support.inboxes import pending, until_draining
from tests.support.sandbox import alive, until

LEAD = "api/lead"


class Terminal:
    """The lead's pane, as its owner would use it."""

    def __init__(self, lab):
        self._lab = lab

    def tmux(self, command, *arguments):
        socket = (self._lab.state / "tmux-socket").read_text().strip()
        target = f"={names.handle(str(self._lab.state), LEAD)}:"
        argv = [*self._lab.inside, "tmux", "-u", "-S", socket, command, "-t", target, *arguments]
        return subprocess.run(argv, env=self._lab.env, capture_output=True, text=True).stdout

    def text(self):
        return self.tmux("capture-pane", "-p")

    def type(self, text):
        self.tmux("send-keys", "-l", text)
        until(lambda: text in self.text())

    def press(self, *keys):
        self.tmux("send-keys", *keys)


@pytest.fixture
def terminal(lab):
    terminal = Terminal(lab)
    yield terminal
    if (lab.state / "tmux-socket").exists():
        print(terminal.text())  # Shown when a test fails.


def start(lab, cli, limits=None, **settings):
    repo = lab.repo("api")
    lab.configure(trusted=[repo], attempts=10)
    lead = lab.unit(cli, mode="interactive", **settings)
    lab.declare({"projects": {"api": {"repo": str(repo), "lead": lead}}, "limits": limits or {}})
    # On a busy machine a short grace runs out before the lead listens, and `apply` rightly fails for that.
    lab.run("apply", code=None if "grace" in settings else 0)
    return lab.reaches(LEAD, state="covered", activity="idle")["pid"]


def push(lab, text):
    """With another title, since tools give the title back and the model would take it for its cue."""
    lab.run("push", "-", "--title", "An item", stdin=text)


def answers(lab, cue, number, text, after=None):
    lab.model.on(NUDGE, tool("events"))
    lab.model.on(cue, tool("reply", id=number, text=text), say("Replied.", after), in_result=True)


@each_cli
def test_a_parked_lead_is_nudged_past_no_draft_and_is_drained_between_turns(cli, lab, terminal):
    answers(lab, "importer slow", 1, "It parses twice.")
    answers(lab, "since when", 1, "Since the start.", after=lab.root / "go")
    pid = start(lab, cli, brief="Sign nothing.")
    assert lab.model.requests() == []

    terminal.type("my own words")
    push(lab, "why is the importer slow?")
    assert lab.reaches(LEAD, "draft", activity="busy")["queue"] == 1
    assert "my own words" in terminal.text() and NUDGE not in terminal.text()

    terminal.press(*["BSpace"] * len("my own words"))
    lab.said(1, "It parses twice.")
    asked = [seen["body"] for seen in lab.model.requests() if seen["step"].get("tool") == "events"]
    assert ("brief.md" if cli == "codex" else "Sign nothing.") in str(asked)
    assert "importer slow" not in str(asked)
    lab.reaches(LEAD, state="covered", activity="idle", pid=pid, queue=0)

    lab.run("reply", 1, "since when?")
    assert [kind for kind, _, _ in lab.said(1, "Since the start.")] == ["push", "reply", "reply", "reply"]
    assert ["assistant", "Replied."] in lab.model.requests()[-1]["transcript"]
    waiting = lab.units("apply", "--restart", LEAD)[LEAD]
    assert (waiting["action"], waiting["activity"]) == ("wait", "busy")

    down = lab.spawn("down", "--drain", "90s")
    until_draining(down, LEAD)
    assert alive(pid)
    (lab.root / "go").touch()
    assert down.wait(90) == 0
    assert not pending(lab.state, LEAD)
    until(lambda: not any(cli in " ".join(argv[:2]) for argv in argvs(lab).values()))


@each_cli
def test_a_long_item_reaches_the_model_whole(cli, lab, terminal):
    lines = [f"line-{n:05}-é" for n in range(4000)]
    lab.model.on(NUDGE, tool("events"))
    for page in range(2, 10):
        lab.model.on(f"with page={page}.", tool("events", page=page), in_result=True)
    lab.model.on("line-03999", tool("reply", id=1, text="Read it all."), in_result=True)
    start(lab, cli)
    push(lab, "\n".join(lines))
    lab.said(1, "Read it all.")
    assert set(re.findall(r"line-\d{5}", "".join(lab.model.results()))) == {line[:10] for line in lines}


@each_cli
def test_trust_is_foreseen_and_no_key_is_pressed_at_its_dialog(cli, lab, terminal):
    repo = lab.repo("api")
    lab.declare({"projects": {"api": {"repo": str(repo), "lead": lab.unit(cli, mode="interactive")}}})
    refused = lab.units("plan", code=1)[LEAD]
    assert (refused["action"], refused["reason"]) == ("refuse", "repo-untrusted")
    assert f"cd {repo} && {cli}" in refused["fix"]

    # The trust is withdrawn between the plan and the start.
    lab.configure(trusted=[repo])
    real = (lab.bin / cli).readlink()
    (lab.bin / cli).unlink()
    lab.script(cli, f'until [ -e {lab.root}/go ]; do sleep 0.05; done; exec {real} "$@"')
    pid = lab.units("apply", code=0)[LEAD]["pid"]
    lab.run("push", "a question")
    lab.configure()
    (lab.root / "go").touch()

    lab.reaches(LEAD, state="blocked", reason="repo-untrusted")
    assert lab.units("apply", code=1)[LEAD]["pid"] == pid
    assert lab.model.requests() == []
    assert lab.units()[LEAD]["queue"] == 1


@pytest.mark.parametrize("cli", ["claude", "gemini"])
def test_a_permission_dialog_blocks_until_the_owner_answers(cli, lab, terminal):
    lab.model.on(NUDGE, tool("events"), shell("python3 -c 1"), say("Ran it."))
    start(lab, cli, permissions="edit")
    lab.run("push", "a question")
    blocked = lab.reaches(LEAD, state="blocked", reason="blocked", activity="busy")
    assert "permission" in blocked["message"] and f"fleet attach {LEAD}" in blocked["fix"]

    terminal.press("Escape")  # No hook tells of this.
    lab.reaches(LEAD, state="covered", activity="idle")


@each_cli
def test_a_rate_limit_keeps_the_event_and_is_waited_out(cli, lab, terminal):
    # Gemini waits out a short limit by itself. At a long one it opens a dialog.
    lab.model.on(NUDGE, refuse(429, "Please retry in 5s") if cli == "gemini" else rate_limit(cli))
    start(lab, cli, restart={"backoff": "2s"})
    push(lab, "a question")
    assert lab.reaches(LEAD, state="limited", reason="rate-limited")["queue"] == 1
    answers(lab, "a question", 1, "An answer.")
    assert [kind for kind, _, _ in lab.said(1, "An answer.")] == ["push", "reply"]


def test_an_error_that_the_agent_quotes_is_not_taken_for_its_own(lab, terminal):
    lab.model.on(NUDGE, tool("events"), say("API Error: 429 is what the importer gets."))
    start(lab, "claude")
    push(lab, "a question")
    lab.said(1, "api/lead read this, and did not reply.")
    lab.reaches(LEAD, state="covered", activity="idle", queue=0)


def test_an_ignored_nudge_is_repeated_within_the_daily_budget(lab, terminal):
    lab.model.on(NUDGE, say("Not now."))
    start(lab, "claude", limits={"daily_runs": 2})
    lab.run("push", "a question")
    assert lab.reaches(LEAD, state="limited", reason="budget-spent")["queue"] == 1
    assert terminal.text().count(NUDGE) == 2


def test_scrolling_holds_events_back_and_says_so(lab, terminal):
    answers(lab, "a question", 1, "An answer.")
    start(lab, "claude", grace="1s")
    terminal.tmux("copy-mode")
    push(lab, "a question")
    assert "scrolled" in lab.reaches(LEAD, state="blocked")["message"]
    terminal.tmux("copy-mode", "-q")
    lab.said(1, "An answer.")


def test_a_turn_is_interrupted_at_its_time_limit(lab, terminal):
    lab.model.on(NUDGE, tool("events"), say("Late.", after=lab.root / "never"))
    start(lab, "claude", limits={"turn_timeout": "3s", "attempts": 1})
    lab.run("push", "a question")
    until(lambda: lab.json("show", 1)["status"] == "blocked", 60)
    lab.reaches(LEAD, state="covered", activity="idle")


def test_a_newer_claim_ends_the_lead(lab, terminal):
    pid = start(lab, "claude")
    lab.spawn("tail", "--claim", "--project", "api")
    lab.reaches(LEAD, state="covered", reason="not-ours")
    assert not alive(pid)


def test_a_tail_in_the_background_is_alive_and_unheard(lab, terminal):
    repo = lab.repo("api")
    lab.configure(trusted=[repo])
    lab.script("other-tail", "sleep 600")
    lab.model.on("and follow it", shell("other-tail --project api >/dev/null 2>&1 &"), say("Listening."))
    lead = lab.unit(
        "claude", mode="interactive", permissions="unrestricted", listens=["other-tail", "--project", "api"]
    )
    lab.declare({"projects": {"api": {"repo": str(repo), "lead": lead}}})
    lab.run("apply")
    lab.reaches(LEAD, "nothing that its tail prints", state="tail-down")
    assert any("other-tail" in " ".join(argv[:2]) for argv in argvs(lab).values())
