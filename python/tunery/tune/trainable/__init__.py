"""Class trainables, and data for trainables of either kind."""

from tunery.tune.trainable._wrap import with_parameters
from tunery.tune.trainable.trainable import Trainable

__all__ = ["Trainable", "with_parameters"]
