"""The product as users get it: a wheel, installed in a virtual environment that no edit of the checkout reaches."""

import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

ROOT = Path(__file__).parents[2]


def build(folder, source=ROOT):
    _run(sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", folder, cwd=source)
    (wheel,) = Path(folder).glob("*.whl")
    return wheel


def install(wheel, venv):
    """Over an earlier installation, this is an upgrade."""
    if not venv.exists():
        _run(sys.executable, "-m", "venv", "--without-pip", venv)
        # A path in a .pth file lends the dependencies, but not the checkout, which a .pth file of its own adds.
        (packages(venv) / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    options = ("--no-deps", "--no-index", "--force-reinstall")
    _run(sys.executable, "-m", "pip", "--python", venv / "bin/python", "install", *options, wheel)
    shutil.copy(wheel, venv)
    return venv


def uninstall(venv):
    _run(sys.executable, "-m", "pip", "--python", venv / "bin/python", "uninstall", "--yes", "fleet-reconciler")


def copy(venv, target):
    """A second installation of the same wheel."""
    return install(next(venv.glob("*.whl")), target)


def packages(venv):
    return next(venv.glob("lib/*/site-packages"))


def remove_lock(venv):
    """Plant a bug in this installation: its keepers no longer lock their units."""
    keeper = packages(venv) / "reconciler/keeper/claim.py"
    before, call, after = keeper.read_text().partition("fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)")
    assert call, f"{keeper} no longer takes its lock in the expected way"
    keeper.write_text(f"{before}pass{after}")


def _run(*argv, cwd=None):
    done = subprocess.run(argv, cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
