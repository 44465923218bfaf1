"""Packages whose names are imported on first use, so that workers start quickly."""

from __future__ import annotations

import sys
from collections.abc import Callable, Mapping
from importlib import import_module
from typing import Any


def lazy_exports(
    package: str,
    exports: Mapping[str, str],
    not_offered: Mapping[str, str] | None = None,
) -> tuple[Callable[[str], Any], Callable[[], list[str]]]:
    """A package's `__getattr__` and `__dir__`.

    `exports` maps a name to its module, relative to the package; any other name is
    tried as a submodule. `not_offered` maps a name of Ray's to what to use instead.
    """

    def find(name: str) -> Any:
        if name in exports:
            value = getattr(import_module(exports[name], package), name)
            setattr(sys.modules[package], name, value)
            return value
        if not_offered and name in not_offered:
            raise not_offered_error(f"{package}.{name}", not_offered[name])
        if not name.startswith("__"):
            try:
                return import_module(f"{package}.{name}")
            except ModuleNotFoundError as error:
                if error.name != f"{package}.{name}":
                    raise
        raise AttributeError(f"module {package!r} has no attribute {name!r}")

    return find, lambda: sorted({*vars(sys.modules[package]), *exports})


def not_offered_error(name: str, instead: str) -> ImportError:
    # `from x import y` would replace the message of an AttributeError with its own.
    return ImportError(f"Tunery does not offer {name}; {instead}")
