"""Running `fleet watch` under the user's service manager, in such a way that stopping it stops no unit.

Both managers kill everything that a service started, unless told not to. That setting is the point of this module.
"""

import os
import plistlib
import re
import sys
import time
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from subprocess import CompletedProcess, TimeoutExpired

from reconciler.core.frozen import Frozen
from reconciler.core.reasons import FleetError, Reason
from reconciler.core.text import one_line
from reconciler.host.programs import own_program, run
from reconciler.host.state import StateDir, write_atomically, writing

MARK = "Written by `fleet service install`"
CARRIED = ("PATH", "LANG", "LC_ALL", "XDG_CONFIG_HOME")
"""What a service manager does not give a service as the user's shell has it. None of them holds a secret."""
TIMEOUT = 30.0


class Standing(Frozen):
    installed: bool
    running: bool | None
    """None when the manager could not be asked."""
    detail: str = ""


class Service(ABC):
    manager: str
    path: str

    def __init__(self, state: StateDir) -> None:
        self.state = state

    def definition(self, watch_arguments: Sequence[str]) -> str:
        env = {name: os.environ[name] for name in CARRIED if name in os.environ}
        env["FLEET_STATE_DIR"] = os.path.dirname(self.state.path)
        return self._define(own_program("reconciler", "watch", *watch_arguments), env)

    def install(self, watch_arguments: Sequence[str], start: bool) -> None:
        """Installing again replaces the definition and restarts the watcher, which is how it is upgraded."""
        self._refuse_a_strangers_file()
        self.state.create()
        with writing(self.path):
            os.makedirs(os.path.dirname(self.path), exist_ok=True)
        write_atomically(self.path, os.fsencode(self.definition(watch_arguments)), mode=0o644)
        if start:
            self._start()

    def uninstall(self) -> None:
        self._refuse_a_strangers_file()
        self._stop()
        with writing(self.path):
            os.unlink(self.path)

    def standing(self) -> Standing:
        if not os.path.exists(self.path):
            return Standing(installed=False, running=False)
        try:
            return Standing(True, *self._running())
        except FleetError as error:
            return Standing(True, None, str(error))

    def _refuse_a_strangers_file(self) -> None:
        try:
            with open(self.path, "rb") as existing:
                ours = MARK.encode() in existing.read()
        except OSError:
            return
        if not ours:
            raise FleetError(Reason.ALREADY_EXISTS, f"{self.path} was not written by fleet", "Move it away first.")

    def _call(self, *argv: str, check: bool = True) -> CompletedProcess[str]:
        try:
            done = run(argv, TIMEOUT)
        except TimeoutExpired:
            said = f"no answer in {TIMEOUT:g}s"
        except OSError as error:
            said = str(error.strerror)
        else:
            if not check or done.returncode == 0:
                return done
            said = one_line(done.stderr) or f"exit code {done.returncode}"
        raise FleetError(
            Reason.SERVICE_FAILED,
            f"`{' '.join(argv)}` failed: {said}",
            f"{self.path} is in place. Try again from a login session, in which {self.manager} serves your user.",
        )

    @abstractmethod
    def hints(self) -> tuple[str, ...]: ...

    @abstractmethod
    def _define(self, argv: Sequence[str], env: Mapping[str, str]) -> str: ...

    @abstractmethod
    def _start(self) -> None: ...

    @abstractmethod
    def _stop(self) -> None: ...

    @abstractmethod
    def _running(self) -> tuple[bool, str]: ...


class Systemd(Service):
    manager = "systemd"

    def __init__(self, state: StateDir) -> None:
        super().__init__(state)
        config = os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config")
        self.name = f"fleet-{state.name}.service"
        self.path = f"{config}/systemd/user/{self.name}"
        self.env_file = f"{config}/fleet/{state.name}.env"

    def hints(self) -> tuple[str, ...]:
        return (
            f"Its output: journalctl --user -u {self.name}",
            f"It does not see your shell's variables. Put API keys and those under `pass_env` in {self.env_file}",
            "To keep the fleet running after you log out: loginctl enable-linger",
        )

    def _define(self, argv: Sequence[str], env: Mapping[str, str]) -> str:
        # systemd expands variables in the arguments, and not in the program's own path.
        words = [argv[0], *(word.replace("$", "$$") for word in argv[1:])]
        lines = [
            f"# {MARK}, which replaces it. Add to it with `systemctl --user edit`.",
            "[Unit]",
            f"Description=fleet watch for {self.state.name}",
            "StartLimitIntervalSec=0",
            "",
            "[Service]",
            f"ExecStart={' '.join(map(_quoted, words))}",
            *(f"Environment={_quoted(f'{name}={value}')}" for name, value in env.items()),
            f"EnvironmentFile=-{self.env_file.replace('%', '%%')}",
            "Restart=always",
            "RestartSec=5",
            "# Units share the watcher's control group. They must outlive it, and it must outlive them.",
            "KillMode=process",
            "OOMPolicy=continue",
            "TasksMax=infinity",
            "",
            "[Install]",
            "WantedBy=default.target",
        ]
        return "\n".join(lines) + "\n"

    def _start(self) -> None:
        self._call("systemctl", "--user", "daemon-reload")
        self._call("systemctl", "--user", "enable", self.name)
        self._call("systemctl", "--user", "restart", self.name)

    def _stop(self) -> None:
        # Where systemd is not running, a unit that was only written has nothing to stop.
        if os.path.lexists(f"{os.path.dirname(self.path)}/default.target.wants/{self.name}") or self.standing().running:
            self._call("systemctl", "--user", "disable", "--now", self.name)

    def _running(self) -> tuple[bool, str]:
        shown = self._call("systemctl", "--user", "show", "--property=ActiveState,SubState", self.name).stdout
        found = dict(re.findall(r"^(\w+)=(.*)$", shown, re.MULTILINE))
        return found.get("ActiveState") == "active", f"{found.get('ActiveState')} ({found.get('SubState')})"


def _quoted(word: str) -> str:
    escaped = re.sub(r'[\x00-\x1f\x7f"\\]', lambda found: f"\\x{ord(found[0]):02x}", word)
    return f'"{escaped.replace("%", "%%")}"'


class Launchd(Service):
    manager = "launchd"

    def __init__(self, state: StateDir) -> None:
        super().__init__(state)
        self.label = f"fleet.{state.name}"
        self.path = os.path.expanduser(f"~/Library/LaunchAgents/{self.label}.plist")
        self.domain = f"gui/{os.getuid()}"
        self.log = state.file("watch.log")

    def hints(self) -> tuple[str, ...]:
        return (f"Its output: {self.log}", "It does not see your shell's variables. Give units theirs with `env_file`.")

    def _define(self, argv: Sequence[str], env: Mapping[str, str]) -> str:
        job = {
            "Label": self.label,
            "ProgramArguments": list(argv),
            "EnvironmentVariables": dict(env),
            "KeepAlive": True,
            "AbandonProcessGroup": True,
            "ProcessType": "Interactive",
            "StandardOutPath": self.log,
            "StandardErrorPath": self.log,
        }
        return plistlib.dumps(job).decode().replace("<dict>", f"<!-- {MARK} -->\n<dict>", 1)

    def _start(self) -> None:
        self._stop()
        self._call("launchctl", "enable", f"{self.domain}/{self.label}")
        self._call("launchctl", "bootstrap", self.domain, self.path)

    def _stop(self) -> None:
        if self._describe() is None:
            return
        self._call("launchctl", "bootout", f"{self.domain}/{self.label}")
        # bootout may return before the job is gone, and until then it cannot be loaded again.
        deadline = time.monotonic() + TIMEOUT
        while self._describe() is not None and time.monotonic() < deadline:
            time.sleep(0.1)

    def _running(self) -> tuple[bool, str]:
        found = re.search(r"^\s*state = (.+)$", self._describe() or "", re.MULTILINE)
        return (found[1] == "running", found[1]) if found else (False, "not loaded")

    def _describe(self) -> str | None:
        done = self._call("launchctl", "print", f"{self.domain}/{self.label}", check=False)
        return None if done.returncode else done.stdout


def service_for(state: StateDir) -> Service:
    return Launchd(state) if sys.platform == "darwin" else Systemd(state)
