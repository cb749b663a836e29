"""The benchmark checks each result that it times, so a suite that exits 0 still fits the product."""

import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.sandbox import FLEET

TINY = "--tools fleet --sizes 2 --shrink 1000 --repeats 1 --idle-window 1"


@pytest.mark.timeout(600)
@pytest.mark.parametrize("suite", ["peers", "floors", "gitops", "inbox", "workers", "web", "scale"])
def test_a_suite_runs_to_its_tables(suite):
    argv = [sys.executable, "-m", "benchmarks", suite, "--fleet", FLEET, *TINY.split()]
    with subprocess.Popen(argv, cwd=Path(__file__).parents[2], stdout=subprocess.PIPE, text=True) as run:
        try:
            printed = run.communicate()[0]
        finally:
            run.terminate()
    assert run.returncode == 0, printed
    assert "| --- | --: |" in printed.partition(f"## {suite}\n")[2]
