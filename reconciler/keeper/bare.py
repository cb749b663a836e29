"""What a keeper takes from C modules. Their usual wrappers would add a third to its start-up and to its memory."""

TYPE_CHECKING = False
if TYPE_CHECKING:
    import signal as signal
    from collections.abc import Callable
    from functools import partial as partial

    Step = Callable[[], object]
else:
    import _signal as signal  # noqa: F401
    from _functools import partial

    Step = partial
