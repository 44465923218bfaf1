"""The oldest spellings of names that are now in `tunery.tune`."""

from typing import TYPE_CHECKING

from tunery._lazy import lazy_exports
from tunery._not_offered import RAY_TRAIN

if TYPE_CHECKING:
    from tunery.air import session
    from tunery.tune import (
        Checkpoint,
        CheckpointConfig,
        FailureConfig,
        Result,
        RunConfig,
    )

__all__ = [
    "Checkpoint",
    "CheckpointConfig",
    "FailureConfig",
    "Result",
    "RunConfig",
    "session",
]

__getattr__, __dir__ = lazy_exports(
    __name__,
    {name: "tunery.tune" for name in __all__ if name != "session"},
    {"ScalingConfig": RAY_TRAIN},
)
