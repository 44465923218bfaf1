"""A toy class trainable, for trying schedulers out."""

from __future__ import annotations

import math
import time
from typing import Any

from tunery.tune.trainable import Trainable

__all__ = ["MyTrainableClass"]


class MyTrainableClass(Trainable):
    """Its `episode_reward_mean` rises towards `height`, more slowly the larger `width` is.

    Each step takes `sleep` seconds. All three are optional keys of the config.
    """

    def setup(self, config: dict[str, Any]) -> None:
        self.timestep = 0

    def step(self) -> dict[str, Any]:
        time.sleep(self.config.get("sleep", 0))
        self.timestep += 1
        width = self.config.get("width", 1)
        share = math.tanh(self.timestep / width) if width else 1.0
        return {"episode_reward_mean": share * self.config.get("height", 1)}

    def save_checkpoint(self, checkpoint_dir: str) -> dict[str, Any]:
        return {"timestep": self.timestep}

    def load_checkpoint(self, checkpoint: Any) -> None:
        self.timestep = checkpoint["timestep"]
