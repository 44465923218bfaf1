"""Keeps what does not depend on Tunery between runs: peers' results, recorded curves."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TypeVar

from libraries import release

T = TypeVar("T")


class Cache:
    def __init__(self, directory: str | None) -> None:
        self.directory = directory and Path(directory)

    def get(self, key: Iterable[object], compute: Callable[[], T]) -> T:
        if not self.directory:
            return compute()
        path = self.directory / ("_".join(map(str, key)).replace(" ", "-") + ".json")
        if not path.exists():
            self.directory.mkdir(parents=True, exist_ok=True)
            partial = path.with_suffix(".partial")
            partial.write_text(json.dumps(compute()))
            partial.replace(path)
        return json.loads(path.read_text())

    def result(self, method: str, key: Iterable[object], compute: Callable[[], T]) -> T:
        """Tunery's own results are always computed afresh."""
        version = release(method)
        return self.get((method, version, *key), compute) if version else compute()
