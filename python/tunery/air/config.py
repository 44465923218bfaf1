"""The oldest home of the config classes."""

from tunery._lazy import lazy_exports
from tunery._not_offered import RAY_TRAIN
from tunery.tune.run_config import CheckpointConfig, FailureConfig, RunConfig

__all__ = ["CheckpointConfig", "FailureConfig", "RunConfig"]

__getattr__, __dir__ = lazy_exports(__name__, {}, {"ScalingConfig": RAY_TRAIN})
