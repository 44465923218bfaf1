"""Reports from LightGBM. Install `tunery[lightgbm]`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from tunery._extras import require
from tunery.tune.integration._boosting import Postprocessing, RoundReporter
from tunery.tune.integration._reporting import Metrics, model_file

if TYPE_CHECKING:
    from tunery.tune import Checkpoint

__all__ = ["TuneReportCallback", "TuneReportCheckpointCallback"]

_lightgbm = require("lightgbm")


class TuneReportCheckpointCallback(RoundReporter):
    """Reports each boosting round of `lightgbm.train`, `lightgbm.cv` or an estimator.

    Scores are named like `"eval-binary_logloss"`. Under `cv`, `-mean` and `-stdv` are
    appended.

    Args:
        metrics: The scores to report, or a dict of them by new names. By default all.
        filename: The model's file in a checkpoint.
        frequency: Save a checkpoint every so many rounds; 0 for never.
        checkpoint_at_end: Save one with the last of the planned rounds. LightGBM does not
            tell callbacks of its own early stopping, so set `frequency` if you use that.
        results_postprocessing_fn: Gives the result for the scores.
    """

    CHECKPOINT_NAME = "model.txt"

    def __init__(
        self,
        metrics: Metrics = None,
        filename: str = CHECKPOINT_NAME,
        frequency: int = 0,
        checkpoint_at_end: bool = True,
        results_postprocessing_fn: Postprocessing = None,
    ) -> None:
        super().__init__(
            metrics, filename, frequency, checkpoint_at_end, results_postprocessing_fn
        )

    @classmethod
    def get_model(cls, checkpoint: Checkpoint, filename: str = CHECKPOINT_NAME) -> Any:
        """The `Booster`, or under `cv` the `CVBooster`, in a checkpoint of this callback's."""
        with model_file(checkpoint, filename) as path:
            with open(path, "rb") as file:
                is_cv = file.read(1) == b"{"
            return (_lightgbm.CVBooster if is_cv else _lightgbm.Booster)(
                model_file=path
            )

    def __call__(self, env: Any) -> None:
        rounds = env.iteration + 1
        is_end = self._checkpoint_at_end and rounds == env.end_iteration
        saves = is_end or self._is_due(rounds)
        scores = _scores(env.evaluation_result_list or ())
        self._report(scores, env.model if saves else None)


class TuneReportCallback(TuneReportCheckpointCallback):
    """The older callback, which saves no checkpoints."""

    def __init__(
        self, metrics: Metrics = None, results_postprocessing_fn: Postprocessing = None
    ) -> None:
        super().__init__(
            metrics,
            checkpoint_at_end=False,
            results_postprocessing_fn=results_postprocessing_fn,
        )


def _scores(evaluations: Any) -> dict[str, float]:
    scores: dict[str, float] = {}
    for data, metric, value, _, *spread in evaluations:
        # Before 4.6, `cv` put the data set's name in front of the metric's.
        name = metric.replace(" ", "-", 1) if data == "cv_agg" else f"{data}-{metric}"
        if spread and spread[0] is not None:
            scores |= {f"{name}-mean": value, f"{name}-stdv": spread[0]}
        else:
            scores[name] = value
    return scores
