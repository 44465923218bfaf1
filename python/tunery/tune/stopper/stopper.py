"""The base of all stoppers."""

from __future__ import annotations

from typing import Any

__all__ = ["Stopper"]


class Stopper:
    """Decides when a trial, or the whole experiment, has run for long enough.

    Its attributes are pickled with the experiment and come back on a resume.
    """

    def __call__(self, trial_id: str, result: dict[str, Any]) -> bool:
        """Whether the trial stops with this result."""
        return self._built_in_answer("__call__")

    def stop_all(self) -> bool:
        """Whether the experiment stops."""
        return self._built_in_answer("stop_all")

    def _spec(self) -> dict[str, Any] | None:
        """The engine's stopper, by `name` and `options`; `None` for a user's own."""
        return None

    def _built_in_answer(self, hook: str) -> bool:
        if self._spec() is None:
            return False
        from tunery.tune._hooks.stoppers import built_in_answer

        return built_in_answer(self, hook)
