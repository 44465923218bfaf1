"""What the schedulers that run inside the engine share."""

from __future__ import annotations

from typing import Any, ClassVar

from tunery import _native
from tunery.tune._objectives import Names, check_objectives, objectives
from tunery.tune.schedulers.trial_scheduler import FIFOScheduler


class BuiltInScheduler(FIFOScheduler):
    #: The engine's name for it.
    _NAME: ClassVar[str]

    def _configure(self, metric: Names, mode: Names, **options: Any) -> None:
        """Keeps the arguments, and has the engine refuse bad ones at once."""
        check_objectives(metric, mode)
        self._metric, self._mode, self._options = metric, mode, options
        # Subclasses written for Ray Tune read `self._time_attr`, `self._max_t` and so on.
        vars(self).update({f"_{name}": value for name, value in options.items()})
        _native.check_scheduler({"name": self._NAME, "options": self._engine_options()})

    def _engine_options(self) -> dict[str, Any]:
        return dict(self._options)

    def _spec(self) -> dict[str, Any]:
        if self._metric and not self._mode:
            raise ValueError(
                f"{type(self).__name__} has metric={self._metric!r} but no mode; "
                'give mode="min" or mode="max" to it or to TuneConfig'
            )
        return {
            "name": self._NAME,
            "options": self._engine_options(),
            "objectives": objectives(self._metric, self._mode),
        }
