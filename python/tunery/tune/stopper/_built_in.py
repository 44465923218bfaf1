"""What the stoppers that run inside the engine share."""

from __future__ import annotations

from typing import Any

from tunery._native import LoneStopper
from tunery.tune.stopper.stopper import Stopper


class BuiltInStopper(Stopper):
    def _configure(self, name: str, **options: Any) -> None:
        """Keeps the arguments, and has the engine refuse bad ones at once."""
        self._engine_spec = {"name": name, "options": options}
        # Subclasses written for Ray Tune read `self._metric`, `self._max_iter` and so on.
        vars(self).update({f"_{key}": value for key, value in options.items()})
        LoneStopper(self._engine_spec)

    def _spec(self) -> dict[str, Any]:
        return self._engine_spec
