"""The error that Tunery raises for an experiment as a whole."""

__all__ = ["TuneError"]


class TuneError(Exception):
    """An experiment could not start or go on, or `tune.run` ended with failed trials."""
