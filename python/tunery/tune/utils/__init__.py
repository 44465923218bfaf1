"""Helpers that Ray Tune's users import from `tune.utils`."""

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
