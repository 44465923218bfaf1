"""Stops a trial after a number of results."""

from tunery.tune.stopper._built_in import BuiltInStopper

__all__ = ["MaximumIterationStopper"]


class MaximumIterationStopper(BuiltInStopper):
    """Stops each trial at its `max_iter`th result."""

    def __init__(self, max_iter: int) -> None:
        self._configure("max_iterations", max_iter=max_iter)
