"""cloudpickle, with tracebacks that name the user's file."""

from __future__ import annotations

import marshal
from types import CodeType
from typing import Any

import cloudpickle


class Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def reducer_override(self, value: Any) -> Any:
        # cloudpickle would put "<dynamic-code>" in place of the file's name.
        if type(value) is CodeType:
            return marshal.loads, (marshal.dumps(value),)
        return super().reducer_override(value)
