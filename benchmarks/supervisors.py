"""fleet and its peers behind one interface. Each keeps its defaults, but talks only over Unix sockets."""

import json
import os
import time
from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path

import psutil

from benchmarks import install
from benchmarks.observer import until
from benchmarks.place import Place, Word, as_yaml

Command = Sequence[Word]


class Tool(ABC):
    file: Path
    launch: Command
    """Starts every declared unit when nothing runs."""
    status: Command
    reload: Command | None
    """Brings what runs into line with the file. None if the tool would restart everything."""
    stop: Command
    option: Command = ()
    """For a tool that starts faster with no arguments: some that change nothing else."""

    def __init__(self, place: Place) -> None:
        self.place = place

    @abstractmethod
    def text(self, names: Sequence[str]) -> str:
        """The file that declares these units."""

    def add(self, name: str) -> Command:
        """Starts a unit that was just added to the file."""
        assert self.reload
        return self.reload

    def supervise(self, launched: int) -> psutil.Process:
        """The daemon, given the pid of the `launch` command."""
        return psutil.Process(launched)

    def lines(self, names: Sequence[str]) -> dict[str, str]:
        return {name: " ".join(self.place.observer.command(name)) for name in names}


class Fleet(Tool):
    EDIT_SETTLES = 2.3
    """The watcher looks again once a file has been stable for two seconds."""

    def __init__(self, place: Place) -> None:
        super().__init__(place)
        self.file, fleet = place.file, place.options.fleet
        self.launch = self.reload = [fleet, "apply"]
        self.status, self.stop = [fleet, "status"], [fleet, "down"]
        self.option = ["-f", self.file]

    def text(self, names: Sequence[str]) -> str:
        return as_yaml({"projects": self.place.sleepers(names)})

    def supervise(self, launched: int) -> psutil.Process:
        log = self.place.root / "watch.log"
        with log.open("wb") as output:
            watcher = self.place.start(self.place.options.fleet, "watch", stdout=output, stderr=output)
        until(lambda: "watching" in log.read_text(), "`fleet watch` to start")
        time.sleep(self.EDIT_SETTLES)
        return psutil.Process(watcher.pid)


class Supervisor(Tool):
    def __init__(self, place: Place) -> None:
        super().__init__(place)
        self.file, programs = place.root / "supervisord.conf", install.peer("supervisor")
        control = [programs / "supervisorctl", "-c", self.file]
        self.launch = [programs / "supervisord", "--nodaemon", "--silent", "-c", self.file]
        self.status, self.reload, self.stop = [*control, "status"], [*control, "update"], [*control, "stop", "all"]

    def text(self, names: Sequence[str]) -> str:
        root = self.place.root
        return (
            f"[supervisord]\nchildlogdir = {root}\n"
            f"[unix_http_server]\nfile = {root}/control.sock\n"
            f"[supervisorctl]\nserverurl = unix://{root}/control.sock\n"
            "[rpcinterface:supervisor]\n"
            "supervisor.rpcinterface_factory = supervisor.rpcinterface:make_main_rpcinterface\n"
        ) + "".join(f"[program:{name}]\ncommand = {line}\n" for name, line in self.lines(names).items())


class Circus(Tool):
    def __init__(self, place: Place) -> None:
        super().__init__(place)
        self.file, programs = place.root / "circus.ini", install.peer("circus")
        control: Command = [programs / "circusctl", "--endpoint", f"ipc://{place.root}/control.sock", "--timeout", 100]
        self.launch, self.status = [programs / "circusd", self.file], [*control, "status"]
        self.reload, self.stop = [*control, "reloadconfig", "--waiting"], [*control, "stop", "--waiting"]

    def text(self, names: Sequence[str]) -> str:
        root = self.place.root
        return (
            f"[circus]\nendpoint = ipc://{root}/control.sock\npubsub_endpoint = ipc://{root}/events.sock\n"
            "multicast_endpoint =\n"
        ) + "".join(f"[watcher:{name}]\ncmd = {line}\n" for name, line in self.lines(names).items())


class Pm2(Tool):
    def __init__(self, place: Place) -> None:
        super().__init__(place)
        self.file, self._home, pm2 = place.root / "apps.json", place.root / "pm2", install.peer("pm2") / "pm2"
        # The daemon's daily version check has one switch. The check on first use of a home needs the discrete mode.
        place.env |= {"PM2_HOME": str(self._home), "PM2_DISABLE_VERSION_CHECK": "true", "PM2_DISCRETE_MODE": "true"}
        self.launch, self.status = [pm2, "start", self.file], [pm2, "list"]
        self.reload, self.stop = None, [pm2, "stop", "all"]

    def text(self, names: Sequence[str]) -> str:
        commands = {name: self.place.observer.command(name) for name in names}
        apps = [{"name": name, "script": argv[0], "args": argv[1:]} for name, argv in commands.items()]
        return json.dumps({"apps": [app | {"interpreter": "none"} for app in apps]})

    def add(self, name: str) -> Command:
        return [*self.launch, "--only", name]

    def supervise(self, launched: int) -> psutil.Process:
        os.waitid(os.P_PID, launched, os.WEXITED | os.WNOWAIT)
        return psutil.Process(int((self._home / "pm2.pid").read_text()))


TOOLS: dict[str, type[Tool]] = {"fleet": Fleet, "supervisor": Supervisor, "circus": Circus, "pm2": Pm2}
