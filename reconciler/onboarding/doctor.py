"""`doctor`: every check of the machine and the fleet. One that fails never keeps the others from being made."""

from concurrent.futures import ThreadPoolExecutor
from shutil import which

from reconciler import agents
from reconciler.control import loading, locate, ownership
from reconciler.control.loading import Fleet
from reconciler.core.frozen import Frozen
from reconciler.core.reasons import FleetError, Reason
from reconciler.host.state import StateDir
from reconciler.manifest.load import DEFAULT_NAME
from reconciler.onboarding.checks import notifying, programs, storage, units
from reconciler.onboarding.checks.findings import Finding, Standing, fine, wrong


class Examination(Frozen):
    findings: tuple[Finding, ...]
    bad_file: bool

    @property
    def exit_code(self) -> int:
        return 2 if self.bad_file else int(any(found.status is Standing.ERROR for found in self.findings))


def examine(file: str | None, name: str | None) -> Examination:
    fleet, state, of_file = _open(file, name)
    declared = units.meant_to_run(fleet.desired) if fleet else []
    users = units.users(fleet, declared) if fleet else {}
    clis = [cli for cli in agents.NAMES if cli in users or which(cli)]
    with ThreadPoolExecutor() as pool:
        of_clis = [pool.submit(programs.cli, cli, users.get(cli, ())) for cli in clis]
        of_database = pool.submit(storage.database, state)
        findings = [programs.git(), programs.tmux(any(unit.launch.backend == "tmux" for unit in declared))]
        of_fleet = [*units.check(fleet, declared), *notifying.check(fleet)] if fleet else []
        findings += [found for asked in of_clis for found in asked.result()]
        if not clis and not any(unit.launch.command for unit in declared):
            findings.append(programs.no_cli())
        findings += [*of_file, *of_fleet, storage.directory(state), of_database.result()]
    return Examination(tuple(findings), not fleet and any(found.status is Standing.ERROR for found in of_file))


def _open(file: str | None, name: str | None) -> tuple[Fleet | None, StateDir, list[Finding]]:
    """The fleet if its file can be used, its state in any case, and what there is to say of the file."""
    state = StateDir.of(DEFAULT_NAME)
    try:
        location = locate.locate(file, name)
    except FleetError as error:
        if error.problem.reason is not Reason.NO_FILE:
            raise
        return None, state, [wrong("file", error.problem, needed=False)]
    try:
        fleet = loading.open_fleet(file, name)
    except FleetError as error:
        return None, location.state or state, [wrong("file", found) for found in error.diagnostics]
    found = [fine("file", f"{fleet.desired.file} is valid"), *(wrong("file", each) for each in fleet.desired.warnings)]
    try:
        ownership.check(fleet)
    except FleetError as error:
        found.append(wrong("file", error.problem))
    return fleet, fleet.state, found
