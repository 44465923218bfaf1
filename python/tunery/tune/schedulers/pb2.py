"""Population based bandits."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

from tunery.tune.schedulers.pbt import PopulationBasedTraining

__all__ = ["PB2"]


class PB2(PopulationBasedTraining):
    """PBT that picks new parameters with a Gaussian process, which suits small populations.

    Args:
        hyperparam_bounds: `[lowest, highest]` for each number that varies, nested as in
            the config. A parameter that the config lacks is drawn from here.

    The other arguments are those of `PopulationBasedTraining`.
    """

    _NAME = "pb2"

    def __init__(
        self,
        time_attr: str = "time_total_s",
        metric: str | None = None,
        mode: str | None = None,
        perturbation_interval: float = 60.0,
        hyperparam_bounds: Mapping[str, Any] | None = None,
        quantile_fraction: float = 0.25,
        log_config: bool = True,
        require_attrs: bool = True,
        synch: bool = False,
        custom_explore_fn: Callable[[dict[str, Any]], dict[str, Any]] | None = None,
    ) -> None:
        self._configure(
            metric,
            mode,
            time_attr=time_attr,
            perturbation_interval=perturbation_interval,
            hyperparam_bounds=hyperparam_bounds,
            quantile_fraction=quantile_fraction,
            log_config=log_config,
            require_attrs=require_attrs,
            synch=synch,
            custom_explore_fn=custom_explore_fn,
        )
