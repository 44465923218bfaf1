"""The older spellings of names that are now in `tunery.tune`."""

from typing import TYPE_CHECKING

from tunery._lazy import lazy_exports
from tunery._not_offered import RAY_TRAIN

if TYPE_CHECKING:
    from tunery.tune import (
        Checkpoint,
        CheckpointConfig,
        FailureConfig,
        Result,
        RunConfig,
        SyncConfig,
        get_checkpoint,
        get_context,
        report,
    )

__all__ = [
    "Checkpoint",
    "CheckpointConfig",
    "FailureConfig",
    "Result",
    "RunConfig",
    "SyncConfig",
    "get_checkpoint",
    "get_context",
    "report",
]

__getattr__, __dir__ = lazy_exports(
    __name__,
    dict.fromkeys(__all__, "tunery.tune"),
    dict.fromkeys(("DataConfig", "ScalingConfig", "get_dataset_shard"), RAY_TRAIN),
)
