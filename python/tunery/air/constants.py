"""The oldest home of the results' keys."""

from tunery.tune.result import TIME_THIS_ITER_S, TIMESTAMP, TRAINING_ITERATION

__all__ = ["TIMESTAMP", "TIME_THIS_ITER_S", "TRAINING_ITERATION"]
