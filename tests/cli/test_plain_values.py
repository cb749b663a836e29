"""Valid options are converted without pydantic, and Typer still refuses the others."""

import pytest

from tests.support.fleets import SLEEP, declare


@pytest.mark.parametrize(
    "words",
    [
        "plan --against fleet.yaml --format markdown",
        "history --limit 1",
        "feed --status open --status done",
        "validate fleet.yaml fleet.yaml",
        "show #1",
        "service install --dry-run -f fleet.yaml",
    ],
)
def test_valid_values_load_no_pydantic(box, words):
    declare(box, {"a": SLEEP})
    box.run("apply")
    box.run("push", "hello")
    imported = box.run(*words.split(), env={"PYTHONPROFILEIMPORTTIME": "1"}).stderr
    assert "typer" in imported and "pydantic" not in imported


@pytest.mark.parametrize(
    "words",
    [
        "history --limit 0",
        "history --limit few",
        "history --limit 1e1",
        "web --port 65536",
        "feed --status open --status ajar",
    ],
)
def test_an_invalid_value_is_refused_under_the_name_of_its_option(box, words):
    declare(box, {"a": SLEEP})
    assert f"Invalid value for '{words.split()[1]}'" in box.run(*words.split(), code=2).stderr


@pytest.mark.parametrize(
    ("command", "arguments"), [("push", "[TEXT]"), ("validate", "[FILE]..."), ("reset", "{UNIT}...")]
)
def test_usage_marks_an_argument_once(box, command, arguments):
    assert f"Usage: fleet {command} [OPTIONS] {arguments} " in box.run(command, "--help").stdout
