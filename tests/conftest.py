import shutil
import signal
import tempfile
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from tests.support.agent_clis import lab  # noqa: F401
from tests.support.sandbox import Sandbox

settings.register_profile("seeded", derandomize=True, deadline=None, suppress_health_check=[HealthCheck.too_slow])
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def signal_mask():
    """A signal left blocked would be blocked in all that later tests start, and SIGALRM is their time limit."""
    before = signal.pthread_sigmask(signal.SIG_BLOCK, ())
    yield
    assert signal.pthread_sigmask(signal.SIG_SETMASK, before) == before, "the test left the signal mask changed"


@pytest.fixture
def box():
    root = Path(tempfile.mkdtemp(prefix="fleet-test-")).resolve()
    sandbox = Sandbox(root)
    yield sandbox
    sandbox.close()
    shutil.rmtree(root, ignore_errors=True)
