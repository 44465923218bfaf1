"""Reports from XGBoost. Install `tunery[xgboost]`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from tunery._extras import require
from tunery.tune.integration._boosting import Postprocessing, RoundReporter
from tunery.tune.integration._reporting import Metrics, model_file

if TYPE_CHECKING:
    from tunery.tune import Checkpoint

__all__ = ["TuneReportCallback", "TuneReportCheckpointCallback"]

_TrainingCallback: Any = require("xgboost.callback").TrainingCallback


class TuneReportCheckpointCallback(RoundReporter, _TrainingCallback):  # type: ignore[misc]
    """Reports each boosting round of `xgboost.train`, `xgboost.cv` or an estimator.

    Scores are named like `"eval-logloss"`. Under `cv` that is the mean over the folds,
    `-mean` and `-std` may be appended, and there are no checkpoints.

    Args:
        metrics: The scores to report, or a dict of them by new names. By default all.
        filename: The model's file in a checkpoint. Its extension sets the format.
        frequency: Save a checkpoint every so many rounds; 0 for never.
        checkpoint_at_end: Report the last scores once more with the final model, unless
            the last round was saved.
        results_postprocessing_fn: Gives the result for the scores. Under `cv` it gets
            them as `(mean, std)`.
    """

    CHECKPOINT_NAME = "model.ubj"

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
        self._history: Any = None
        self._saved_rounds: int | None = None

    @classmethod
    def get_model(cls, checkpoint: Checkpoint, filename: str = CHECKPOINT_NAME) -> Any:
        """The `Booster` in a checkpoint of this callback's."""
        with model_file(checkpoint, filename) as path:
            return require("xgboost").Booster(model_file=path)

    def before_training(self, model: Any) -> Any:
        self._history = self._saved_rounds = None
        return model

    def after_iteration(self, model: Any, epoch: int, evals_log: Any) -> bool:
        self._history = evals_log
        saves = self._is_due(epoch + 1) and not _is_cv(model)
        if saves:
            self._saved_rounds = model.num_boosted_rounds()
        self._report(self._scores(), model if saves else None)
        return False

    def after_training(self, model: Any) -> Any:
        has_model = self._history is not None and not _is_cv(model)
        if (
            self._checkpoint_at_end
            and has_model
            and self._saved_rounds != model.num_boosted_rounds()
        ):
            self._report(self._scores(), model)
        return model

    def _scores(self) -> dict[str, Any]:
        scores = {}
        for data, histories in self._history.items():
            for metric, history in histories.items():
                name, score = f"{data}-{metric}", history[-1]
                scores[name] = score
                if isinstance(score, tuple) and not self._postprocess:
                    mean, std = score
                    scores |= {name: mean, f"{name}-mean": mean, f"{name}-std": std}
        return scores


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


def _is_cv(model: Any) -> bool:
    return hasattr(model, "cvfolds")
