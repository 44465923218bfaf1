"""Callbacks that write an experiment's results somewhere."""

from tunery._lazy import lazy_exports
from tunery.tune.logger.logger import (
    CSVLoggerCallback,
    JsonLoggerCallback,
    LoggerCallback,
    TBXLoggerCallback,
    pretty_print,
)

__all__ = [
    "CSVLoggerCallback",
    "JsonLoggerCallback",
    "LoggerCallback",
    "TBXLoggerCallback",
    "pretty_print",
]

__getattr__, __dir__ = lazy_exports(
    __name__,
    {},
    instead=dict.fromkeys(
        (
            "Logger",
            "UnifiedLogger",
            "JsonLogger",
            "CSVLogger",
            "TBXLogger",
            "NoopLogger",
        ),
        "derive from LoggerCallback, and pass it in RunConfig(callbacks=[...])",
    ),
)
