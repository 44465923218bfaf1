"""Hypervolume of the front found, on two-objective problems of Zitzler et al. (2000)."""

from __future__ import annotations

from argparse import Namespace
from collections.abc import Callable, Iterable

import numpy as np
from libraries import Losses, search
from numpy.typing import NDArray
from problems import generator
from spaces import Config, Float
from summary import figure, table

METHODS = ["tunery tpe", "tunery auto", "rustuna tpe"]
BASELINE = "rustuna random"
DIMENSIONS = 6
REFERENCE = (1.1, 6.0)
SHAPES = {
    "convex": lambda first, share: 1 - np.sqrt(share),
    "concave": lambda first, share: 1 - share**2,
    "broken": lambda first, share: (
        1 - np.sqrt(share) - share * np.sin(10 * np.pi * first)
    ),
}


def instance(name: str, seed: int) -> Callable[[Config], Losses]:
    """The front is moved from the edge of the space to a random place inside."""
    best = generator(name, seed).uniform(0.1, 0.9, DIMENSIONS - 1)

    def losses(config: Config) -> Losses:
        first, *rest = (config[f"x{i}"] for i in range(DIMENSIONS))
        distance = 1 + 9 * np.abs(rest - best).mean()
        return first, float(distance * SHAPES[name](first, first / distance))

    return losses


def hypervolume(points: Iterable[Losses]) -> float:
    volume, ceiling = 0.0, REFERENCE[1]
    for first, second in sorted(points):
        volume += (REFERENCE[0] - first) * max(ceiling - second, 0)
        ceiling = min(ceiling, second)
    return volume


def run(settings: Namespace) -> None:
    space = {f"x{i}": Float(0, 1) for i in range(DIMENSIONS)}

    def volumes(method: str, name: str) -> NDArray[np.float64]:
        runs = (
            search(method, space, instance(name, seed), settings.evaluations, seed, 2)
            for seed in range(settings.seeds)
        )
        return np.array(list(map(hypervolume, runs)))

    random = {name: volumes(BASELINE, name) for name in SHAPES}
    rows = [
        [method, *(figure(volumes(method, name) / random[name]) for name in SHAPES)]
        for method in METHODS
    ]
    table("Hypervolume, as a multiple of random search's", ["method", *SHAPES], rows)
