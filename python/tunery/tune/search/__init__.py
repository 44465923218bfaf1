"""Searchers choose the configs that trials run with."""

from typing import TYPE_CHECKING

from tunery._lazy import lazy_exports

if TYPE_CHECKING:
    from tunery.tune.search._native_searchers import (
        AutoSearch,
        CMAESSearch,
        GPSearch,
        SobolSearch,
        TPESearch,
        TuneBOHB,
    )
    from tunery.tune.search.basic_variant import BasicVariantGenerator
    from tunery.tune.search.concurrency_limiter import ConcurrencyLimiter
    from tunery.tune.search.repeater import Repeater
    from tunery.tune.search.sample import grid_search
    from tunery.tune.search.search_algorithm import SearchAlgorithm
    from tunery.tune.search.search_generator import SearchGenerator
    from tunery.tune.search.searcher import Searcher

__all__ = [
    "UNDEFINED_METRIC_MODE",
    "UNDEFINED_SEARCH_SPACE",
    "UNRESOLVED_SEARCH_SPACE",
    "AutoSearch",
    "BasicVariantGenerator",
    "CMAESSearch",
    "ConcurrencyLimiter",
    "GPSearch",
    "Repeater",
    "SearchAlgorithm",
    "SearchGenerator",
    "Searcher",
    "SobolSearch",
    "TPESearch",
    "TuneBOHB",
    "grid_search",
]

# Messages for the authors of searchers, with the fields that Ray Tune's have.
UNRESOLVED_SEARCH_SPACE = (
    "{cls} got Tune distributions in `{par}`, and will convert them. "
    "They can also be given as the Tuner's param_space."
)
UNDEFINED_SEARCH_SPACE = (
    "{cls} has no search space. Give it one as `{space}`, "
    "or give the Tuner a param_space."
)
UNDEFINED_METRIC_MODE = (
    "{cls} needs a metric and a mode, but has metric={metric} and mode={mode}. "
    "Give them to it, or to TuneConfig."
)

__getattr__, __dir__ = lazy_exports(
    __name__,
    {
        "AutoSearch": "._native_searchers",
        "BasicVariantGenerator": ".basic_variant",
        "CMAESSearch": "._native_searchers",
        "ConcurrencyLimiter": ".concurrency_limiter",
        "GPSearch": "._native_searchers",
        "Repeater": ".repeater",
        "SearchAlgorithm": ".search_algorithm",
        "SearchGenerator": ".search_generator",
        "Searcher": ".searcher",
        "SobolSearch": "._native_searchers",
        "TPESearch": "._native_searchers",
        "TuneBOHB": "._native_searchers",
        "grid_search": ".sample",
    },
)
