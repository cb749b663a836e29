"""One slow computation for any number of askers. It runs only when someone asks, and never twice at once."""

import logging
import math
import threading
import time
from collections.abc import Callable
from typing import NamedTuple

from reconciler.core.reasons import FleetError, Reason


class _Outcome[T](NamedTuple):
    began: float
    value: T | FleetError


class Shared[T]:
    def __init__(self, what: str, compute: Callable[[], T]) -> None:
        self._what, self._compute = what, compute
        self._changed = threading.Condition()
        self._wanted = self._running = False
        self._latest: _Outcome[T] = _Outcome(-math.inf, self._late())
        self.runs = 0
        threading.Thread(target=self._serve, name=what, daemon=True).start()

    @property
    def age(self) -> float:
        """Since the latest outcome's computation began."""
        return time.monotonic() - self._latest.began

    @property
    def latest(self) -> T | FleetError:
        return self._latest.value

    def renew(self, max_age: float) -> None:
        """Begin again if the latest outcome is older than this. It does not wait."""
        with self._changed:
            if self.age > max_age and not self._running:
                self._wanted = True
                self._changed.notify_all()

    def get(self, max_age: float, patience: float) -> T:
        """Raises what the computation raised, or `cannot-observe` when nothing this fresh comes in time."""
        oldest = time.monotonic() - max_age

        def is_fresh() -> bool:
            if self._latest.began < oldest and not self._wanted:
                self.renew(0)
            return self._latest.began >= oldest

        with self._changed:
            value = self._latest.value if self._changed.wait_for(is_fresh, patience) else self._late()
        if isinstance(value, FleetError):
            raise value.with_traceback(None)
        return value

    def _late(self) -> FleetError:
        return FleetError(Reason.CANNOT_OBSERVE, f"{self._what} has not finished", "Try `fleet status` in a terminal.")

    def _serve(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._wanted)
                self._wanted, self._running = False, True
            outcome = _Outcome(time.monotonic(), self._attempt())
            with self._changed:
                self._latest, self._running = outcome, False
                self.runs += 1
                self._changed.notify_all()

    def _attempt(self) -> T | FleetError:
        try:
            return self._compute()
        except FleetError as error:
            return error
        except Exception as error:  # Whatever went wrong, the last good outcome must not stand in for this one.
            logging.exception("%s failed", self._what)
            return FleetError(Reason.CANNOT_OBSERVE, f"{self._what} failed: {error}", "See what `fleet web` printed.")
