"""A function as a stopper."""

from collections.abc import Callable
from typing import Any

from tunery.tune.stopper.stopper import Stopper

__all__ = ["FunctionStopper"]


class FunctionStopper(Stopper):
    """Stops a trial when `function(trial_id, result)` is true."""

    def __init__(self, function: Callable[[str, dict[str, Any]], bool]) -> None:
        if not callable(function):
            raise TypeError(
                f"FunctionStopper takes a function of (trial_id, result), not {function!r}"
            )
        self._fn = function

    def __call__(self, trial_id: str, result: dict[str, Any]) -> bool:
        return bool(self._fn(trial_id, result))
