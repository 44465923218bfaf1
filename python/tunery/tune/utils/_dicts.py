"""Nested dicts and their flat form, whose keys are paths."""

from __future__ import annotations

import copy
from collections.abc import Mapping
from typing import Any

_MISSING: Any = object()


def flatten_dict(
    dt: Mapping[Any, Any],
    delimiter: str = "/",
    prevent_delimiter: bool = False,
    flatten_list: bool = False,
) -> dict[Any, Any]:
    """`{"a": {"b": 1}}` becomes `{"a/b": 1}`."""
    flat = {}
    for key, value in dt.items():
        if prevent_delimiter and delimiter in str(key):
            raise ValueError(f"the key {key!r} holds the delimiter {delimiter!r}")
        if flatten_list and isinstance(value, list):
            value = dict(enumerate(value))
        if isinstance(value, dict):
            inner = flatten_dict(value, delimiter, prevent_delimiter, flatten_list)
            for path, leaf in inner.items():
                flat[f"{key}{delimiter}{path}"] = leaf
        else:
            flat[key] = value
    return flat


def unflatten_dict(dt: Mapping[str, Any], delimiter: str = "/") -> dict[str, Any]:
    """`{"a/b": 1}` becomes `{"a": {"b": 1}}`."""
    nested: dict[str, Any] = {}
    for path, value in dt.items():
        *parents, name = path.split(delimiter)
        inner = nested
        for parent in parents:
            inner = inner.setdefault(parent, {})
            if not isinstance(inner, dict):
                raise TypeError(f"{parent!r} is both a value and a parent of {path!r}")
        inner[name] = value
    return nested


def unflattened_lookup(
    flat_key: str, lookup: Any, delimiter: str = "/", default: Any = _MISSING
) -> Any:
    """The value at a path such as `"layers/0/width"`."""
    if flat_key in lookup:
        return lookup[flat_key]
    try:
        for key in flat_key.split(delimiter):
            lookup = lookup[key if isinstance(lookup, Mapping) else int(key)]
    except (LookupError, TypeError, ValueError):
        if default is _MISSING:
            raise KeyError(flat_key) from None
        return default
    return lookup


def deep_update(
    original: dict[Any, Any],
    new_dict: Mapping[Any, Any],
    new_keys_allowed: bool = False,
) -> dict[Any, Any]:
    """Lays `new_dict` over `original`, in place and at every depth."""
    for key, value in new_dict.items():
        if key not in original and not new_keys_allowed:
            raise KeyError(f"unknown key {key!r}")
        if isinstance(original.get(key), dict) and isinstance(value, dict):
            deep_update(original[key], value, new_keys_allowed)
        else:
            original[key] = value
    return original


def merge_dicts(d1: dict[Any, Any], d2: Mapping[Any, Any]) -> dict[Any, Any]:
    """A copy of `d1` with `d2` laid over it, at every depth."""
    return deep_update(copy.deepcopy(d1), d2, new_keys_allowed=True)
