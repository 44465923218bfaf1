"""HyperBand as BOHB uses it."""

from tunery.tune.schedulers.hyperband import HyperBandScheduler

__all__ = ["HyperBandForBOHB"]


class HyperBandForBOHB(HyperBandScheduler):
    """HyperBand with the largest bracket first, so that `TuneBOHB` learns early."""

    _NAME = "hb_bohb"
