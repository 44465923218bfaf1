"""Reads an experiment's results, in the older form that `tune.run` returns."""

from tunery.tune.analysis.experiment_analysis import ExperimentAnalysis

__all__ = ["ExperimentAnalysis"]
