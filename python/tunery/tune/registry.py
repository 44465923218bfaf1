"""Trainables and environments by name."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from tunery.tune.error import TuneError

__all__ = ["get_trainable_cls", "register_env", "register_trainable"]

_TRAINABLES: dict[str, Any] = {}
_ENVS: dict[str, Callable[..., Any]] = {}


def register_trainable(name: str, trainable: Any, warn: bool = True) -> None:
    """Lets `name` stand for a function or a class in `Tuner`, `tune.run` and `Experiment`.

    `warn` is accepted for Ray Tune's sake: there is nothing to warn of.
    """
    from tunery._worker import describe

    describe(trainable)
    _TRAINABLES[name] = trainable


def register_env(name: str, env_creator: Callable[..., Any]) -> None:
    """Keeps a function under `name`. In Ray only RLlib reads these."""
    if not callable(env_creator):
        raise TypeError(f"env_creator must be a function, not {env_creator!r}")
    _ENVS[name] = env_creator


def get_trainable_cls(trainable_name: str) -> Any:
    """What was registered under that name."""
    if trainable_name not in _TRAINABLES:
        known = ", ".join(map(repr, _TRAINABLES)) or "none"
        raise TuneError(
            f"unknown trainable {trainable_name!r} (registered: {known}); call "
            "tune.register_trainable first. Tunery does not offer RLlib's algorithms: "
            "run one from a function or a tune.Trainable of your own"
        )
    return _TRAINABLES[trainable_name]
