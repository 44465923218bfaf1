"""Callbacks through which training libraries report to their trial."""

from tunery._lazy import lazy_exports

__all__: list[str] = []

__getattr__, __dir__ = lazy_exports(__name__, {})
