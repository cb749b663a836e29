"""What a keeper takes from C modules. Their usual wrappers would add a third to its start-up and to its memory."""

lazy from collections.abc import Callable

TYPE_CHECKING = False
if TYPE_CHECKING:
    import signal as signal
    from functools import partial as partial
else:
    import _signal as signal  # noqa: F401
    from _functools import partial  # noqa: F401

type Step = Callable[[], object]
