"""Experiments and their trials."""

from typing import TYPE_CHECKING

from tunery._lazy import lazy_exports

if TYPE_CHECKING:
    from tunery.tune.experiment.experiment import Experiment
    from tunery.tune.experiment.trial import Trial

__all__ = ["Experiment", "Trial"]

__getattr__, __dir__ = lazy_exports(
    __name__, {"Experiment": ".experiment", "Trial": ".trial"}
)
