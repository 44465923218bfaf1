"""Tables of learning curves: recorded here from small real models, or read from a file."""

from __future__ import annotations

import json
import warnings
from argparse import Namespace
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product

import numpy as np
from cache import Cache
from problems import split
from spaces import Config, Int

STEPS = 27

#: A config with the loss of each of its steps.
Row = tuple[Config, list[float]]
Curves = dict[tuple[int, ...], list[float]]


@dataclass(frozen=True)
class Table:
    """Curves by config. Every library sees a parameter as the index of its value."""

    name: str
    space: dict[str, Int]
    # From a tuple of indices to that config's runs. A config may have none.
    runs: dict[tuple[int, ...], list[list[float]]]
    # The steps of one full training.
    steps: int

    def curves(self, seed: int) -> Curves:
        """One run of each config, and so one instance of the problem."""
        rng = np.random.default_rng(seed)
        return {key: runs[rng.integers(len(runs))] for key, runs in self.runs.items()}


def tabulate(name: str, rows: list[Row], steps: int) -> Table:
    keys = list(rows[0][0])
    values = {key: sorted({config[key] for config, _ in rows}) for key in keys}
    keys = [key for key in keys if len(values[key]) > 1]
    runs = defaultdict(list)
    for config, curve in rows:
        runs[tuple(values[key].index(config[key]) for key in keys)].append(
            curve[:steps]
        )
    space = {key: Int(0, len(values[key]) - 1) for key in keys}
    return Table(name, space, dict(runs), steps)


def read(path: str) -> list[Table]:
    """The tasks of a file of NMTLC's curves. A full training has their median length."""
    tasks = defaultdict(list)
    with open(path) as lines:
        for run in map(json.loads, lines):
            tasks[run["task"]].append((run["config"], run["perplexity"]))
    return [
        tabulate(task, rows, int(np.median([len(curve) for _, curve in rows])))
        for task, rows in tasks.items()
    ]


def network(config: Config) -> Iterator[float]:
    from sklearn.neural_network import MLPClassifier

    x, x_held, y, y_held = split("digits", 400)
    model = MLPClassifier(
        [config["width"]] * config["depth"],
        learning_rate_init=config["rate"],
        alpha=config["decay"],
        batch_size=config["batch"],
        random_state=np.random.RandomState(0),
    )
    for _ in range(STEPS):
        model.partial_fit(x, y, classes=range(10))
        right = model.predict_proba(x_held)[np.arange(len(y_held)), y_held]
        yield -np.log(right.clip(1e-9)).mean()


def boosting(config: Config) -> Iterator[float]:
    from sklearn.ensemble import GradientBoostingClassifier

    x, x_held, y, y_held = split("breast_cancer")
    model = GradientBoostingClassifier(n_estimators=2 * STEPS, random_state=0, **config)
    for chances in list(model.fit(x, y).staged_predict_proba(x_held))[1::2]:
        yield -np.log(chances[np.arange(len(y_held)), y_held].clip(1e-9)).mean()


MODELS = {
    "mlp-digits": (
        network,
        {
            "rate": [1e-4, 3e-4, 1e-3, 3e-3, 1e-2, 3e-2, 1e-1],
            "decay": [1e-4, 1e-2, 1e-1, 1, 10],
            "width": [8, 16, 32, 64, 128],
            "depth": [1, 2],
            "batch": [50, 100, 200],
        },
    ),
    "boosting-cancer": (
        boosting,
        {
            "learning_rate": [0.01, 0.03, 0.1, 0.2, 0.4, 0.8],
            "max_depth": [1, 2, 4, 8],
            "min_samples_leaf": [1, 4, 16, 64],
            "subsample": [0.25, 0.5, 1.0],
            "max_features": [0.05, 0.15, 0.4, 1.0],
        },
    ),
}


def record(name: str, cache: Cache, most_values: int | None = None) -> Table:
    """Trains every config of a model's grid, or of its first few values."""
    train, grid = MODELS[name]

    def rows() -> list[Row]:
        points = product(*(values[:most_values] for values in grid.values()))
        configs = [dict(zip(grid, point, strict=True)) for point in points]
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return [(config, list(map(float, train(config)))) for config in configs]

    return tabulate(name, cache.get(("curves", name, most_values), rows), STEPS)


def tables(settings: Namespace) -> list[Table]:
    most_values = 2 if settings.quick else None
    recorded = [record(name, settings.cache, most_values) for name in MODELS]
    return recorded + (read(settings.curves) if settings.curves else [])
