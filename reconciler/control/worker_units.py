"""A task as a unit, so that a worker is planned, started and shown like anything else."""

from reconciler.core import names
from reconciler.core.frozen import replace
from reconciler.core.model import Desired, Kind, Mode, Supervision, Unit
from reconciler.core.placeholders import fill, values_for
from reconciler.host.state import StateDir
from reconciler.store.tasks import Task
from reconciler.work import branches, waiting


def unit_for(state: StateDir, desired: Desired, task: Task) -> Unit | None:
    """None when its project or type is no longer declared. It has no `cwd`: the worker makes its own worktree."""
    kind = waiting.kind_of(desired, task)
    project = desired.projects.get(task.item.project or "")
    if kind is None or project is None or project.repo is None:
        return None
    name = names.worker_id(project.name, task.id)
    # `{repo}` is the worktree, as a worker must never be pointed at the owner's checkout.
    values = values_for(state.path, name, project.name, branches.place(state, project, task.id, task.item.created).path)
    launch = kind.launch
    launch = replace(launch, mode=Mode.ONCE, command=fill(launch.command, values), args=fill(launch.args, values))
    supervision = Supervision(stop_timeout=kind.stop_timeout)
    return Unit(name, Kind.WORKER, project.name, launch, names.fingerprint(launch), supervision, refusal=kind.refusal)
