"""A whole two-trial script, from the interpreter's start to its exit."""

import statistics
import subprocess
import sys
import time

SCRIPT = """
from {package} import tune
tuner = tune.Tuner(
    lambda config: {{"loss": config["x"]}},
    param_space={{"x": tune.grid_search([1, 2])}},
    run_config=tune.RunConfig(storage_path={directory!r}),
)
assert tuner.fit().get_best_result("loss", "min").config == {{"x": 1}}
"""


def whole_script(package: str, directory: str, count: int) -> float:
    """The median seconds of `count` runs."""
    code, seconds = SCRIPT.format(package=package, directory=directory), []
    for _ in range(count):
        start = time.perf_counter()
        subprocess.run([sys.executable, "-c", code], check=True)
        seconds.append(time.perf_counter() - start)
    return statistics.median(seconds)
