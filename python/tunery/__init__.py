"""Tunery: hyperparameter tuning with a Rust core and Ray Tune's API.

Most of it is in `tunery.tune`.
"""

from typing import TYPE_CHECKING

from tunery._lazy import lazy_exports
from tunery._not_offered import explain_imports

if TYPE_CHECKING:
    from tunery._native import __version__
    from tunery._runtime import (
        available_resources,
        cluster_resources,
        init,
        is_initialized,
        shutdown,
    )

__all__ = [
    "__version__",
    "available_resources",
    "cluster_resources",
    "init",
    "is_initialized",
    "shutdown",
]

explain_imports()

_RAY_CORE = "use Ray Core itself, or concurrent.futures"

__getattr__, __dir__ = lazy_exports(
    __name__,
    {**dict.fromkeys(__all__, "._runtime"), "__version__": "._native"},
    instead={
        "put": "hand large objects to trials with tune.with_parameters",
        "get": "hand large objects to trials with tune.with_parameters",
        "remote": _RAY_CORE,
        "wait": _RAY_CORE,
        "get_gpu_ids": "read CUDA_VISIBLE_DEVICES in the trial",
    },
)
