"""One description of a search space, handed to each library in its own terms."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from numpy.random import Generator


@dataclass(frozen=True)
class Float:
    low: float
    high: float
    log: bool = False


@dataclass(frozen=True)
class Int:
    """Both bounds are included."""

    low: int
    high: int
    log: bool = False


@dataclass(frozen=True)
class Choice:
    options: list[str]


@dataclass(frozen=True)
class Branch:
    """A choice between named spaces. Its value is a dict with the name under `kind`."""

    options: Mapping[str, Mapping[str, Space]]


Space = Float | Int | Choice | Branch | Mapping[str, "Space"]
Config = dict[str, Any]


def to_tunery(space: Space) -> Any:
    from tunery import tune

    match space:
        case Float(low, high, log):
            return (tune.loguniform if log else tune.uniform)(low, high)
        case Int(low, high, log):
            return (tune.lograndint if log else tune.randint)(low, high + 1)
        case Choice(options):
            return tune.choice(options)
        case Branch(options):
            return tune.choice(
                [{"kind": kind, **to_tunery(inner)} for kind, inner in options.items()]
            )
    return {key: to_tunery(inner) for key, inner in space.items()}


def ask(trial: Any, space: Space, name: str = "") -> Any:
    """Draws a config through a trial of Optuna or Rustuna."""
    match space:
        case Float(low, high, log):
            return trial.suggest_float(name, low, high, log=log)
        case Int(low, high, log):
            return trial.suggest_int(name, low, high, log=log)
        case Choice(options):
            return trial.suggest_categorical(name, options)
        case Branch(options):
            kind = trial.suggest_categorical(name, list(options))
            return {"kind": kind, **ask(trial, options[kind], f"{name}/{kind}")}
    return {key: ask(trial, inner, f"{name}/{key}") for key, inner in space.items()}


def draw(space: Space, rng: Generator) -> Any:
    """Draws a config at random with a NumPy generator."""
    match space:
        case Float(low, high, True):
            return low * (high / low) ** rng.random()
        case Float(low, high):
            return rng.uniform(low, high)
        case Int(low, high, log):
            return min(int(draw(Float(low, high + 1, log), rng) // 1), high)
        case Choice(options):
            return options[rng.integers(len(options))]
        case Branch(options):
            kind = draw(Choice(list(options)), rng)
            return {"kind": kind, **draw(options[kind], rng)}
    return {key: draw(inner, rng) for key, inner in space.items()}
