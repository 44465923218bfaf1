"""Problems whose every evaluation is a full one: functions, mixed spaces, real models."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any
from zlib import crc32

import functions
import numpy as np
from numpy.typing import ArrayLike, NDArray
from spaces import Branch, Choice, Config, Float, Int, Space

Function = Callable[[functions.Vector], float]
Loss = Callable[[Config], float]


@dataclass(frozen=True)
class Problem:
    name: str
    group: str
    space: dict[str, Space]
    # From a seed to the loss of a config. Each seed has its own shift and rotation.
    instance: Callable[[int], Loss]
    # None where only the best value that any method finds is known.
    optimum: float | None = 0.0


def generator(name: str, seed: int) -> np.random.Generator:
    return np.random.default_rng([crc32(name.encode()), seed])


def moved(
    function: Function, dimensions: int, rng: np.random.Generator, rotate: bool = True
) -> Callable[[ArrayLike], float]:
    """The function with its minimum anywhere in [-4, 4]^d, and turned at random."""
    shift = rng.uniform(-4, 4, dimensions)
    turn = np.linalg.qr(rng.normal(size=(dimensions, dimensions)))[0]
    turn = turn if rotate else np.eye(dimensions)
    return lambda x: float(function(turn @ (np.asarray(x) - shift)))


def box(dimensions: int) -> dict[str, Space]:
    return {f"x{i}": Float(-5, 5) for i in range(dimensions)}


def coordinates(config: Config, count: int) -> list[float]:
    return [config[f"x{i}"] for i in range(count)]


def continuous(
    function: Function, dimensions: int, used: int | None = None, rotate: bool = True
) -> Problem:
    """With `used`, only so many of the dimensions matter."""
    name = f"{function.__name__}-{dimensions}" + (f"-using-{used}" if used else "")
    used = used or dimensions

    def instance(seed: int) -> Loss:
        loss = moved(function, used, generator(name, seed), rotate)
        return lambda config: loss(coordinates(config, used))

    return Problem(name, "functions", box(dimensions), instance)


def mixed(function: Function, floats: int, integers: int, categories: int) -> Problem:
    """Each category adds a cost and moves the best value of one float."""
    name = f"mixed-{function.__name__}-{floats + integers + categories}"
    labels = list("abcd")
    space = (
        box(floats)
        | {f"n{i}": Int(0, 12) for i in range(integers)}
        | {f"c{i}": Choice(labels) for i in range(categories)}
    )

    def instance(seed: int) -> Loss:
        rng = generator(name, seed)
        smooth = moved(function, floats, rng)
        targets = rng.integers(1, 12, integers)
        costs = [rng.permutation([0.0, 1.0, 3.0, 8.0]) for _ in range(categories)]
        moves = rng.uniform(-1, 1, (categories, len(labels)))

        def loss(config: Config) -> float:
            x = np.array(coordinates(config, floats))
            total = sum((config[f"n{i}"] - t) ** 2 / 4 for i, t in enumerate(targets))
            for i, cost in enumerate(costs):
                label = labels.index(config[f"c{i}"])
                total += cost[label]
                x[i % floats] += moves[i, label]
            return float(total + smooth(x))

        return loss

    return Problem(name, "mixed", space, instance)


def conditional(shared: int, branches: Sequence[tuple[Function, int]]) -> Problem:
    """A choice of functions with their own parameters, besides some shared ones."""
    name = f"conditional-{len(branches)}-branches"
    options = {f.__name__: box(dimensions) for f, dimensions in branches}

    def instance(seed: int) -> Loss:
        rng = generator(name, seed)
        outer = moved(functions.sphere, shared, rng)
        inner = {f.__name__: moved(f, dimensions, rng) for f, dimensions in branches}
        costs = dict(zip(options, rng.permutation(len(options)), strict=True))

        def loss(config: Config) -> float:
            branch = config["branch"]
            kind = branch["kind"]
            own = inner[kind](coordinates(branch, len(options[kind])))
            return float(costs[kind] + own + outer(coordinates(config, shared)))

        return loss

    return Problem(name, "mixed", box(shared) | {"branch": Branch(options)}, instance)


@cache
def split(dataset: str, rows: int = 300) -> tuple[NDArray[Any], ...]:
    """Standardised training and validation parts of one of scikit-learn's data sets."""
    from sklearn import datasets, model_selection, preprocessing

    x, y = getattr(datasets, f"load_{dataset}")(return_X_y=True)
    y = preprocessing.scale(y) if dataset == "diabetes" else y
    parts = model_selection.train_test_split(
        preprocessing.scale(x),
        y,
        train_size=rows,
        test_size=min(400, len(y) - rows),
        random_state=0,
    )
    return tuple(parts)


def squared_error(model: Any, dataset: str, one_hot: bool = False) -> float:
    x, x_held, y, y_held = split(dataset)
    if one_hot:
        y, y_held = np.eye(y.max() + 1)[y], np.eye(y.max() + 1)[y_held]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return float(np.mean((model.fit(x, y).predict(x_held) - y_held) ** 2))


def support_vectors(config: Config) -> float:
    from sklearn.svm import SVR

    return squared_error(SVR(max_iter=3000, **config), "diabetes")


def decision_tree(config: Config) -> float:
    from sklearn.tree import DecisionTreeRegressor

    return squared_error(DecisionTreeRegressor(random_state=0, **config), "diabetes")


def model_choice(config: Config) -> float:
    from sklearn import kernel_ridge, linear_model, neighbors

    options = dict(config["model"])
    model = {
        "ridge": linear_model.Ridge,
        "neighbours": neighbors.KNeighborsRegressor,
        "kernel": kernel_ridge.KernelRidge,
    }[options.pop("kind")]
    return squared_error(model(**options), "breast_cancer")


def real(name: str, loss: Loss, space: dict[str, Space]) -> Problem:
    return Problem(name, "models", space, lambda seed: loss, optimum=None)


PROBLEMS = [
    continuous(functions.rosenbrock, 2),
    continuous(functions.griewank, 2),
    continuous(functions.rastrigin, 3),
    continuous(functions.styblinski_tang, 4),
    continuous(functions.ackley, 5),
    continuous(functions.ellipsoid, 6),
    continuous(functions.levy, 8, rotate=False),
    continuous(functions.rosenbrock, 10),
    continuous(functions.sharp_ridge, 12),
    continuous(functions.levy, 16, used=4),
    continuous(functions.different_powers, 20),
    continuous(functions.sphere, 20),
    mixed(functions.rosenbrock, floats=2, integers=2, categories=2),
    mixed(functions.levy, floats=4, integers=4, categories=4),
    conditional(1, [(functions.sphere, 3), (functions.levy, 2)]),
    conditional(
        2,
        [
            (functions.sphere, 4),
            (functions.ackley, 2),
            (functions.rosenbrock, 2),
            (functions.different_powers, 3),
        ],
    ),
    real(
        "svr-diabetes",
        support_vectors,
        {
            "C": Float(1e-2, 1e3, log=True),
            "gamma": Float(1e-4, 10, log=True),
            "epsilon": Float(1e-2, 2, log=True),
            "kernel": Choice(["rbf", "sigmoid"]),
        },
    ),
    real(
        "tree-diabetes",
        decision_tree,
        {
            "max_depth": Int(1, 12),
            "min_samples_leaf": Int(1, 64, log=True),
            "max_features": Float(0.1, 1),
            "ccp_alpha": Float(1e-5, 1e-1, log=True),
            "splitter": Choice(["best", "random"]),
        },
    ),
    real(
        "model-choice-cancer",
        model_choice,
        {
            "model": Branch(
                {
                    "ridge": {"alpha": Float(1e-4, 1e4, log=True)},
                    "neighbours": {
                        "n_neighbors": Int(1, 64, log=True),
                        "weights": Choice(["uniform", "distance"]),
                    },
                    "kernel": {
                        "alpha": Float(1e-5, 1e2, log=True),
                        "gamma": Float(1e-5, 1, log=True),
                        "kernel": Choice(["rbf", "laplacian"]),
                    },
                }
            )
        },
    ),
]
