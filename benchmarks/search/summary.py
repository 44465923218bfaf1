"""Geometric means of regret, and their confidence intervals."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

RESAMPLES = 2000

#: Each method's regrets, by seed.
Regrets = dict[str, NDArray[np.float64]]


def regrets(best: ArrayLike, optimum: float, typical: float, floor: float) -> Any:
    """Regret as a share of a typical config's. Without a floor, one exact hit would
    decide a geometric mean."""
    return np.maximum((np.asarray(best) - optimum) / (typical - optimum), floor)


def interval(values: ArrayLike) -> NDArray[np.float64]:
    """The geometric mean over problems (rows) and seeds (columns), with the 95% interval
    of a bootstrap over each problem's seeds."""
    logs = np.log(np.atleast_2d(values))
    picks = np.random.default_rng(0).integers(
        logs.shape[1], size=(RESAMPLES, *logs.shape)
    )
    means = np.take_along_axis(logs[None], picks, axis=2).mean(axis=(1, 2))
    return np.exp([logs.mean(), *np.percentile(means, [2.5, 97.5])])


def figure(values: ArrayLike) -> str:
    return "{:.3g} ({:.3g} to {:.3g})".format(*interval(values))


def table(title: str, header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    print(f"\n## {title}\n")
    for row in [header, ["---"] * len(header), *rows]:
        print("| " + " | ".join(row) + " |", flush=True)


def by_problem(
    title: str, methods: Sequence[str], results: Mapping[str, Regrets]
) -> None:
    """`results` holds each problem's regrets by method."""
    rows = [
        [name, *(f"{interval(own[m])[0]:.2g}" if m in own else "" for m in methods)]
        for name, own in results.items()
    ]
    table(title, ["problem", *methods], rows)


def ratios(
    results: Mapping[str, Regrets], ours: str, theirs: str
) -> list[NDArray[np.float64]]:
    """Seed by seed, on the problems that both methods ran."""
    shared = [own for own in results.values() if ours in own and theirs in own]
    return [own[ours] / own[theirs] for own in shared]
