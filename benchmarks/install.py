"""Put what is measured under .tools/bench, as its users would get it."""

import fcntl
import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
VERSIONS = {"supervisor": "4.3.0", "circus": "0.19.0", "pm2": "7.1.5"}
_TOOLS = ROOT / ".tools" / "bench"


def fleet() -> Path:
    """pip builds a wheel from the checkout, installs it over the last one, and compiles its bytecode.

    A run locks its environment for life, so that a second run takes another.
    """
    _TOOLS.mkdir(parents=True, exist_ok=True)
    number = 1
    while True:
        try:
            fcntl.flock(os.open(_TOOLS / f"fleet-{number}.lock", os.O_CREAT, 0o600), fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            number += 1
        else:
            return _pip(f"fleet-{number}", f"{ROOT}[web]") / "fleet"


def peer(name: str) -> Path:
    """The directory that holds a peer's commands."""
    version, home = VERSIONS[name], _TOOLS / name
    stamp = home / f"installed-{version}"
    if not stamp.exists():
        if name == "pm2":
            _run("npm", "install", "--prefix", home, "--ignore-scripts", "--no-audit", "--no-fund", f"pm2@{version}")
        else:
            _pip(name, f"{name}=={version}")
        stamp.touch()
    return home / ("node_modules/.bin" if name == "pm2" else "bin")


def _pip(name: str, requirement: str) -> Path:
    programs = _TOOLS / name / "bin"
    if not (programs / "pip").exists():
        _run(sys.executable, "-m", "venv", programs.parent)
    _run(programs / "pip", "install", "--compile", requirement)
    return programs


def _run(*argv: str | Path) -> None:
    done = subprocess.run(argv, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(f"{' '.join(map(str, argv))} failed:\n{done.stdout}{done.stderr}")
