"""`TuneBOHB`, at the place where Ray Tune has it."""

from tunery.tune.search._native_searchers import TuneBOHB

__all__ = ["BOHB", "TuneBOHB"]

BOHB = TuneBOHB
