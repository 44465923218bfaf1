"""Another spelling of `tunery.tune.logger.mlflow`."""

from tunery.tune.logger.mlflow import MLflowLoggerCallback, setup_mlflow

__all__ = ["MLflowLoggerCallback", "setup_mlflow"]
