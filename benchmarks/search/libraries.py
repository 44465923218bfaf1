"""Runs one search with a method of Tunery, Optuna or Rustuna, one trial at a time."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from importlib.metadata import version
from typing import TYPE_CHECKING, Any

from spaces import Config, Space, ask, to_tunery

if TYPE_CHECKING:
    from tunery.tune.search import Searcher

#: One for each objective.
Losses = tuple[float, ...]

SEARCHERS = {
    "tpe": "TPESearch",
    "gp": "GPSearch",
    "cmaes": "CMAESSearch",
    "sobol": "SobolSearch",
    "bohb": "TuneBOHB",
    "auto": "AutoSearch",
}
SAMPLERS = {
    "random": "RandomSampler",
    "tpe": "TPESampler",
    "gp": "GPSampler",
    "cmaes": "CmaEsSampler",
}


def searcher(name: str, **arguments: Any) -> Searcher:
    from tunery.tune import search

    return getattr(search, SEARCHERS[name])(**arguments)


def peer_study(method: str, seed: int, objectives: int = 1, **arguments: Any) -> Any:
    """A study with the sampler's defaults. `method` is like `optuna tpe`."""
    library, name = method.split()
    if library == "optuna":
        import optuna as module

        module.logging.set_verbosity(module.logging.ERROR)
        warnings.filterwarnings("ignore", module="optuna")
    else:
        import rustuna as module
    sampler = getattr(module.samplers, SAMPLERS[name])(seed=seed)
    directions = ["minimize"] * objectives
    return module.create_study(sampler=sampler, directions=directions, **arguments)


def search(
    method: str,
    space: Space,
    losses: Callable[[Config], Losses],
    evaluations: int,
    seed: int,
    objectives: int = 1,
) -> list[Losses]:
    """The losses of each evaluation, in order. `losses` gives a tuple for a config."""
    library, name = method.split()
    seen = []
    if library != "tunery":

        def objective(trial: Any) -> Losses | float:
            seen.append(losses(ask(trial, space)))
            return seen[-1] if objectives > 1 else seen[-1][0]

        peer_study(method, seed, objectives).optimize(objective, n_trials=evaluations)
        return seen

    metrics = [f"loss{i}" for i in range(objectives)]
    ours = searcher(
        name,
        space=to_tunery(space),
        metric=metrics,
        mode=["min"] * objectives,
        seed=seed,
    )
    for trial in map(str, range(evaluations)):
        seen.append(losses(ours.suggest(trial)))
        ours.on_trial_complete(trial, dict(zip(metrics, seen[-1], strict=True)))
    return seen


def release(method: str) -> str | None:
    """The peer's version, under which its results are kept. None for Tunery."""
    library = method.split()[0]
    return None if library == "tunery" else version(library)
