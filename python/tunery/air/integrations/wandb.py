"""Another spelling of `tunery.tune.logger.wandb`."""

from tunery.tune.logger.wandb import WandbLoggerCallback, setup_wandb

__all__ = ["WandbLoggerCallback", "setup_wandb"]
