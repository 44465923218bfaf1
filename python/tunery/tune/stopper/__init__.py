"""Stoppers end a trial, or the whole experiment."""

from tunery.tune.stopper.experiment_plateau import ExperimentPlateauStopper
from tunery.tune.stopper.function_stopper import FunctionStopper
from tunery.tune.stopper.maximum_iteration import MaximumIterationStopper
from tunery.tune.stopper.noop import NoopStopper
from tunery.tune.stopper.stopper import CombinedStopper, Stopper
from tunery.tune.stopper.timeout import TimeoutStopper
from tunery.tune.stopper.trial_plateau import TrialPlateauStopper

__all__ = [
    "CombinedStopper",
    "ExperimentPlateauStopper",
    "FunctionStopper",
    "MaximumIterationStopper",
    "NoopStopper",
    "Stopper",
    "TimeoutStopper",
    "TrialPlateauStopper",
]
