"""Helpers that Ray Tune's users import from `tune.utils`."""

from tunery._lazy import lazy_exports
from tunery.tune.utils._dicts import (
    deep_update,
    flatten_dict,
    merge_dicts,
    unflatten_dict,
    unflattened_lookup,
)
from tunery.tune.utils._trainables import validate_save_restore

__all__ = [
    "deep_update",
    "flatten_dict",
    "merge_dicts",
    "unflatten_dict",
    "unflattened_lookup",
    "validate_save_restore",
]

__getattr__, __dir__ = lazy_exports(
    __name__,
    {},
    {
        "wait_for_gpu": "a GPU is handed on only once its last trial's processes have exited"
    },
)
