"""Callbacks follow an experiment from the driver."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from tunery.tune import Checkpoint
    from tunery.tune.experiment.trial import Trial

__all__ = ["Callback"]


class Callback:
    """Hooks into an experiment, called on the thread that called `fit()`.

    `iteration` counts the runner's steps. An exception ends the run, resumably, and
    comes out of `fit()`. A hook that is not overridden is never called.
    """

    def setup(
        self,
        stop: Any = None,
        num_samples: int | None = None,
        total_num_samples: int | None = None,
        **info: Any,
    ) -> None:
        """Called once, before the first trial."""

    def on_step_begin(self, iteration: int, trials: list[Trial], **info: Any) -> None:
        """The runner is about to handle a batch of events."""

    def on_step_end(self, iteration: int, trials: list[Trial], **info: Any) -> None:
        """The runner has handled a batch of events."""

    def on_trial_start(
        self, iteration: int, trials: list[Trial], trial: Trial, **info: Any
    ) -> None:
        """A worker took the trial: at first, and again after a pause or a failure."""

    def on_trial_restore(
        self, iteration: int, trials: list[Trial], trial: Trial, **info: Any
    ) -> None:
        """The trial goes on from a checkpoint."""

    def on_trial_save(
        self, iteration: int, trials: list[Trial], trial: Trial, **info: Any
    ) -> None:
        """The trial saved a checkpoint."""

    def on_trial_result(
        self,
        iteration: int,
        trials: list[Trial],
        trial: Trial,
        result: dict[str, Any],
        **info: Any,
    ) -> None:
        """The scheduler and the searcher have seen this result. Edits to it are kept."""

    def on_trial_complete(
        self, iteration: int, trials: list[Trial], trial: Trial, **info: Any
    ) -> None:
        """The trial ended without an error."""

    def on_trial_recover(
        self, iteration: int, trials: list[Trial], trial: Trial, **info: Any
    ) -> None:
        """The trial failed and will be retried."""

    def on_trial_error(
        self, iteration: int, trials: list[Trial], trial: Trial, **info: Any
    ) -> None:
        """The trial failed and has no retries left."""

    def on_checkpoint(
        self,
        iteration: int,
        trials: list[Trial],
        trial: Trial,
        checkpoint: Checkpoint,
        **info: Any,
    ) -> None:
        """The trial saved this checkpoint, which can be read during the call."""

    def on_experiment_end(self, trials: list[Trial], **info: Any) -> None:
        """The run is over, and its files are complete."""

    def get_state(self) -> dict[str, Any] | None:
        """What `set_state` is to get when the experiment is resumed."""
        return None

    def set_state(self, state: dict[str, Any]) -> None:
        """Takes what `get_state` gave in an earlier run."""
