"""With no arguments, a pass is made without Typer."""

import pytest

from tests.support.fleets import SLEEP, declare


@pytest.mark.parametrize("broken", [False, True])
@pytest.mark.parametrize("command", ["plan", "apply", "status", "down"])
def test_a_bare_command_does_what_it_does_with_its_defaults(box, command, broken):
    declare(box, {"a": SLEEP, "b": ["no-such-program"]})
    box.run("apply", code=1)
    box.run(command, code=None)
    if broken:
        box.declare("projects: [")
    bare, parsed = (box.run(command, *more, code=None) for more in ((), ("-f", "fleet.yaml")))
    assert (bare.returncode, bare.stdout, bare.stderr) == (parsed.returncode, parsed.stdout, parsed.stderr)
    assert bare.stdout or bare.stderr


def test_a_bare_plan_starts_nothing_and_loads_no_typer(box):
    declare(box, {"a": SLEEP})
    done = box.run("plan", env={"PYTHONPROFILEIMPORTTIME": "1"})
    assert "1 to start" in done.stdout and not box.processes()
    assert "reconciler.control.passes" in done.stderr and "typer" not in done.stderr
