"""Older spellings of the modules in `tune.logger` and `tune.integration`."""

from tunery._lazy import lazy_exports

__all__: list[str] = []

__getattr__, __dir__ = lazy_exports(__name__, {})
