"""`mode: interactive`, as the pass sees it: what to start, what would block the start, and how a run stands."""

import os
import shlex
from collections.abc import Mapping

from reconciler import agents
from reconciler.agents.results import Outcome
from reconciler.agents.screen import Dialog, Sight
from reconciler.core.codec import dumps
from reconciler.core.frozen import replace
from reconciler.core.model import Project, Unit
from reconciler.core.observed import Activity, Presence, Run
from reconciler.core.placeholders import values_for
from reconciler.core.reasons import FleetError, Problem, Reason, State
from reconciler.host import turns
from reconciler.host.programs import own_program
from reconciler.host.state import StateDir
from reconciler.host.table import Table
from reconciler.work.interactive_pane import Look, Pane

COMPANION = "reconciler.work.interactive_companion"
_DIALOG_REASONS = {Dialog.TRUST: Reason.REPO_UNTRUSTED, Dialog.LOGIN: Reason.NOT_LOGGED_IN}
_SETTLED = 3.0


def program(state: StateDir, unit: Unit) -> tuple[tuple[str, ...], dict[str, str]]:
    # An agent that is to park on a tail of the owner's choosing has to be told to begin. Any other starts idle.
    prompt = values_for(state.path, unit.id, None, None)["prompt"] if unit.supervision.listens else ""
    argv = own_program(COMPANION, state.path, unit.id, str(unit.launch.cli), prompt, dumps(unit.launch))
    return argv, {"FLEET_INTERACTIVE": "1"}


def obstacle(unit: Unit, project: Project | None, env: Mapping[str, str]) -> Problem | None:
    """The trust dialog, foreseen. When the CLI's settings cannot be read, it is left to the screen to show."""
    cli, folder = str(unit.launch.cli), unit.launch.cwd
    if unit.branch and project and project.repo:
        folder = project.repo
    elif not folder:
        folder = StateDir(f"{env['FLEET_STATE_DIR']}/{env['FLEET_NAME']}").unit(unit.id)
    if agents.get(cli).trusts(folder, env) is not False:
        return None
    quoted = shlex.quote(folder)
    steps = f"cd {quoted} && {cli}" if os.path.isdir(folder) else f"mkdir -p {quoted} && cd {quoted} && {cli}"
    return Problem(
        Reason.REPO_UNTRUSTED,
        f"{cli} would stop to ask whether you trust {folder}",
        f"Run `{steps}` and accept its question once, or use `mode: wake`.",
    )


def presence(state: StateDir, unit: str, run: Run, table: Table) -> Presence:
    argv = table.argv(run.pid) if run.pid else []
    if COMPANION not in argv:
        return Presence()  # Its keeper has yet to start it, or it has just ended.
    _, _, cli, prompt = argv[argv.index(COMPANION) + 1 :][:4]
    announced = turns.announced(state, unit, run.id)
    if prompt:
        # Only the tail that the owner named shows that it has listened.
        announced = replace(announced, heard=False)
    pane = Pane(state, unit, cli)
    try:
        look = pane.look()
    except FleetError as error:
        return replace(announced, activity=Activity.UNKNOWN, state=State.UNKNOWN, problem=error.problem)
    found = _doing(announced, look)
    if stopped := [pid for pid in table.children.get(run.pid, ()) if table.processes[pid][3]]:
        problem = Problem(Reason.STALLED, f"{cli} is suspended", f"Continue it with `kill -CONT {stopped[0]}`.")
        return replace(found, state=State.STALLED, problem=problem)
    if trouble := _trouble(pane, look, parks=bool(prompt)):
        return replace(found, state=trouble[0], problem=trouble[1])
    return found


def _doing(announced: Presence, look: Look) -> Presence:
    """The companion's word counts only while the agent can hear it."""
    sight = look.screen.sight
    if sight is Sight.UNKNOWN:
        return replace(announced, listening=False, activity=Activity.UNKNOWN, detail="at a screen that is not known")
    if sight is Sight.DIALOG:
        # A permission is asked for in the middle of a turn. Any other dialog holds no work.
        working = look.screen.dialog is Dialog.PERMISSION
        return replace(announced, listening=False, activity=Activity.BUSY if working else announced.activity)
    if announced.activity is Activity.BUSY or sight is Sight.BUSY:
        return replace(announced, activity=Activity.BUSY)
    if sight is Sight.DRAFT:
        return replace(announced, activity=Activity.BUSY, detail="with a draft at its prompt")
    if look.screen.background:
        return replace(announced, activity=Activity.BUSY, detail="with a command in the background")
    return announced


def _trouble(pane: Pane, look: Look, parks: bool) -> tuple[State, Problem] | None:
    cli, seen, attach = pane.agent.name, look.screen, f"Run `fleet attach {pane.unit}`"
    if seen.dialog:
        reason = _DIALOG_REASONS.get(seen.dialog, Reason.BLOCKED)
        return State.BLOCKED, Problem(reason, f"{cli} waits at a {seen.dialog} dialog", f"{attach} and answer it.")
    if look.outcome is Outcome.NOT_LOGGED_IN:
        return State.BLOCKED, Problem(Reason.NOT_LOGGED_IN, seen.complaint, pane.agent.login_fix)
    if look.outcome is Outcome.RATE_LIMITED and seen.sight is Sight.BUSY:
        return State.LIMITED, Problem(Reason.RATE_LIMITED, seen.complaint, f"{cli} is trying again by itself.")
    if parks and look.at_prompt and look.still > _SETTLED and not seen.watching:
        message = f"{cli} is at its prompt, where nothing that its tail prints can wake it"
        return State.TAIL_DOWN, Problem(Reason.TAIL_DOWN, message, f"{attach} and tell it to listen again.")
    return None
