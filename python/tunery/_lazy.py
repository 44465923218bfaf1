"""Packages whose names are imported on first use, so that workers start quickly."""

from __future__ import annotations

import sys
from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from collections.abc import Callable, Mapping


def lazy_exports(
    package: str, exports: Mapping[str, str], instead: Mapping[str, str] | None = None
) -> tuple[Callable[[str], Any], Callable[[], list[str]]]:
    """A package's `__getattr__` and `__dir__`.

    `exports` maps a name to its module, relative to the package; any other name is
    tried as a submodule. `instead` maps a name of Ray's to what to use in its place.
    """

    def find(name: str) -> Any:
        if name in exports:
            value = getattr(import_module(exports[name], package), name)
            setattr(sys.modules[package], name, value)
            return value
        if instead and name in instead:
            # Classes are imported with `from`, which drops an AttributeError's message.
            kind = ImportError if name[0].isupper() else AttributeError
            raise kind(not_offered(f"{package}.{name}", instead[name]))
        if name.isidentifier() and not name.startswith("__"):
            try:
                return import_module(f"{package}.{name}")
            except ModuleNotFoundError as error:
                if error.name != f"{package}.{name}":
                    raise
            except ImportError as error:
                if error.name == f"{package}.{name}":
                    raise AttributeError(str(error)) from None
                raise
        raise AttributeError(f"module {package!r} has no attribute {name!r}")

    return find, lambda: sorted({*vars(sys.modules[package]), *exports})


def not_offered(name: str, instead: str) -> str:
    return f"Tunery does not offer {name}; {instead}"
