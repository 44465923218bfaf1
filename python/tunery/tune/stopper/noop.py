"""The stopper that does nothing."""

from tunery.tune.stopper.stopper import Stopper

__all__ = ["NoopStopper"]


class NoopStopper(Stopper):
    """Never stops anything."""
