"""Many items at once: graphs, limits, and a dispatcher that is killed or cannot use its database."""

import os
import random
import signal
import sqlite3
import time
from contextlib import closing

import psutil
import pytest

from reconciler.store import database
from tests.support.crews import HANG, WRITE, Crew
from tests.support.fleets import NOHUP
from tests.support.sandbox import alive, until

BRIEF = f"sleep 0.3; {WRITE}"


def test_a_dependent_starts_from_the_merged_work_of_its_dependencies(box):
    crew = Crew(box, projects=("api", "web"))
    batch = f"""
    - {{ref: last, text: "Join\\nRUN cat file-2 file-3 > both && echo Joined.", after: [left, elsewhere]}}
    - {{ref: left, text: 'Left\n\n      RUN {WRITE}'}}
    - {{ref: right, text: 'Right\n\n      RUN {WRITE}'}}
    - {{ref: elsewhere, project: web, after: right, text: 'Web\n\n      RUN {WRITE}'}}
    """
    box.run("push", "--batch", "-", "--project", "api", stdin=batch)
    assert crew.until(1, "done")["status_line"] == "unverified, 1 file changed, +2 -0"

    assert crew.started()[2:] == [4, 1]
    assert "Wrote file-2." in crew.prompts(1)[0]
    box.run("land", 1)
    assert sorted(os.listdir(crew.repo)) == [".git", "README.md", "both", "file-2", "file-3"]


def test_dependencies_that_conflict_block_and_spend_nothing(box):
    crew = Crew(box)
    rivals = [crew.push(f"echo {word} > same; echo Done.") for word in ("one", "two")]
    item = crew.until(crew.push(after=rivals), "blocked")
    assert "conflicts in same" in item["status_line"] and item["attempts"] == 0 and crew.prompts(3) == []

    box.run("unlink", 3, "--after", 2)
    box.run("retry", 3)
    crew.until(3, "done")


def test_a_dropped_dependency_is_never_met(box):
    crew = Crew(box)
    box.run("push", "For a person")
    box.run("push", f"Then\nRUN {WRITE}", "--after", 1)
    assert box.units()["api/#2"]["message"].startswith("waits for #1")
    box.run("drop", 1)
    assert crew.until(2, "blocked")["status_line"] == "its dependency #1 was dropped"
    box.run("reopen", 1)
    assert crew.until(2, "open")["status_line"] == "" and crew.started() == []
    box.run("done", 1)
    crew.until(2, "done")


def test_one_slot_goes_by_priority_and_then_by_turns(box):
    crew = Crew(box, projects=("api", "web"), limits={"workers": 1}, apply=False)
    for project in ("api", "api", "api", "web", "web"):
        crew.push(project=project)
    crew.push(priority=5)
    box.run("apply")
    crew.until(3, "done")
    assert crew.started() == [6, 4, 1, 5, 2, 3] and crew.most_at_once() == 1


def test_a_waiting_item_says_which_limit_it_waits_for(box):
    crew = Crew(box, projects=("api", "web"), limits={"workers": 3, "workers_per_project": 2})
    hang = f"{HANG}; echo Done."
    crew.until_ready(crew.push(hang, writes=["src"]))
    crew.push(hang, writes=["src/db/*.py"])
    assert crew.show(2)["waiting"]["message"] == "waits for #1, which writes src"
    crew.until_ready(crew.push(hang))
    crew.push(hang)
    assert "limits.workers_per_project (2)" in box.units()["api/#4"]["message"]
    crew.until_ready(crew.push(hang, project="web"))
    crew.push(hang, project="web")
    assert "limits.workers (3)" in box.units("plan", "--check", code=0)["web/#6"]["message"]

    crew.apply(limits={"workers": 4})
    crew.until_ready(6)
    crew.release()
    for number in range(1, 7):
        crew.until(number, "done")
    assert crew.most_at_once() == 4 and crew.most_at_once(among=(1, 2)) == 1


def test_memory_and_the_daily_budget_hold_work_back(box):
    crew = Crew(box, limits={"daily_runs": 2, "min_free_memory": "1000000G"})
    for _ in range(3):
        crew.push()
    assert "limits.min_free_memory" in box.units()["api/#1"]["message"] and crew.started() == []

    crew.apply(limits={"min_free_memory": "1M"})
    crew.until(1, "done")
    crew.until(2, "done")
    box.run("apply", "--restart", "dispatcher")
    row = box.units(code=0)["api/#3"]
    assert (row["state"], row["reason"]) == ("limited", "budget-spent") and len(crew.started()) == 2

    crew.apply(limits={"daily_runs": 3})
    crew.until(3, "done")
    assert len(until(lambda: crew.told("budget-spent"))) == 1


def test_a_dispatcher_that_is_killed_again_and_again_starts_each_worker_once(box):
    crew = Crew(box, limits={"workers": 2, "attempts": 1}, apply=False)
    numbers = [crew.push(BRIEF if number % 3 else WRITE) for number in range(14)]
    moments = random.Random(5)
    program = [box.command[0].removesuffix("fleet") + "python", "-m", "reconciler.control.dispatcher", box.state]
    for mark in [*(box.state / "marks").iterdir(), box.state / "runs" / "dispatcher"]:
        mark.unlink(missing_ok=True)

    while len(crew.started()) < len(numbers) - 2:
        with database.reading(crew.state) as db:
            before = db.execute("SELECT count(*) FROM ledger").fetchone()
        dispatcher = box.start(program)

        def admitted(before=before):
            with database.reading(crew.state) as db:
                return db.execute("SELECT count(*) FROM ledger").fetchone() != before

        deadline = time.monotonic() + 2
        while not admitted() and time.monotonic() < deadline:
            time.sleep(0.001)
        time.sleep(moments.choice([0, 0.005, 0.02, 0.05]))  # Where in the start it dies.
        dispatcher.kill()
        dispatcher.wait()
    box.run("apply")

    for number in numbers:
        assert crew.until(number, "done")["spent"]["runs"] == 1
    assert sorted(crew.started()) == numbers and crew.most_at_once() <= 2


def test_a_lost_record_or_keeper_causes_no_second_worker(box):
    crew = Crew(box)
    crew.until_ready(*(crew.push(f"{HANG}; echo Done.") for _ in range(2)))
    keeper = psutil.Process(crew.pid("api/#2")).parent()
    (box.state / "runs" / "api+#1").unlink()
    keeper.kill()
    crew.until(crew.push(), "done")
    crew.release()

    for number in (1, 2):
        crew.until(number, "done")
        assert crew.kinds(number) == ["push", "start", "report", "done"]


def test_a_worker_that_hangs_is_stopped_for_its_time_limit(box):
    crew = Crew(box, limits={"attempts": 1})
    crew.until_ready(crew.push(HANG))
    os.kill(crew.pid("api/#1"), signal.SIGSTOP)
    with database.writing(crew.state) as db:
        db.execute("UPDATE tasks SET deadline = ?", [time.monotonic() - 3600])
        db.ring("dispatcher")
    assert crew.until(1, "blocked")["attempts"] == 1
    assert "timeout" in crew.kinds(1) and "draft" in crew.files(1)


def test_an_idle_dispatcher_is_never_woken(box):
    crew = Crew(box)
    crew.until_ready(crew.push(HANG))
    crew.push(after=[1])
    dispatcher = psutil.Process(crew.pid("dispatcher"))
    before = dispatcher.num_ctx_switches()
    for _ in range(6):
        box.run("status")
    assert dispatcher.num_ctx_switches() == before


def test_a_damaged_database_is_waited_out(box):
    crew = Crew(box, apply=False)
    (box.state / "fleet.db").write_bytes(b"not a database" * 999)
    box.run("apply", code=1)
    until(lambda: "is damaged" in crew.log("dispatcher"))
    pid = crew.pid("dispatcher")

    (box.state / "fleet.db").rename(box.root / "damaged.db")
    crew.until(crew.push(), "done")
    assert alive(pid) and crew.log("dispatcher").count("is damaged") == 1


def test_a_report_waits_for_a_locked_database(box):
    crew = Crew(box)
    crew.until_ready(crew.push(f"{HANG}; echo Done."))
    with closing(sqlite3.connect(box.state / "fleet.db", isolation_level=None)) as db:
        db.execute("BEGIN IMMEDIATE")
        crew.release()
        until(lambda: "Done." in crew.log("api/#1"))
    assert crew.until(1, "done")["attempts"] == 0


@pytest.mark.parametrize(("failures", "status"), [(2, "done"), (99, "blocked")])
def test_a_start_that_fails_is_tried_again_before_it_blocks_its_item(box, failures, status):
    count = box.root / "tries"
    flaky = f"echo >> {count}; [ $(wc -l < {count}) -gt {failures} ] || exit 1; {NOHUP['start']}"
    crew = Crew(box, worker={"backend": "flaky"}, backends={"flaky": {"start": flaky}})
    item = crew.until(crew.push(), status)
    assert (count.read_text().count("\n"), item["attempts"]) == (3, 0)
