"""The median stopping rule."""

from __future__ import annotations

from tunery.tune.schedulers._built_in import BuiltInScheduler

__all__ = ["MedianStoppingRule"]


class MedianStoppingRule(BuiltInScheduler):
    """Stops a trial whose best score is below the median of others' running means.

    Args:
        time_attr: The key of the results that measures training. It must rise.
        metric, mode: What to rank by. By default, the experiment's.
        grace_period: No trial is judged before this time, and no earlier score is averaged.
        min_samples_required: How many other trials must have come as far. Until they
            have, a trial that can resume makes way for those that wait.
        min_time_slice: How long it trains before it makes way again.
        hard_stop: If false, a trial that falls behind is paused, and finishes last.
    """

    _NAME = "median"

    def __init__(
        self,
        time_attr: str = "time_total_s",
        metric: str | None = None,
        mode: str | None = None,
        grace_period: float = 60.0,
        min_samples_required: int = 3,
        min_time_slice: float = 0,
        hard_stop: bool = True,
    ) -> None:
        self._configure(
            metric,
            mode,
            time_attr=time_attr,
            grace_period=grace_period,
            min_samples_required=min_samples_required,
            min_time_slice=min_time_slice,
            hard_stop=hard_stop,
        )
