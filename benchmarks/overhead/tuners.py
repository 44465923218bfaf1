"""The workloads that Tunery and Ray Tune both run, through the same code.

Each takes the package's `tune` module and a directory, and returns one figure.
"""

import os
import time
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

WORKERS = 2


def fit(
    tune: Any,
    directory: str,
    trainable: Callable[..., Any],
    run: dict[str, Any] | None = None,
    space: dict[str, Any] | None = None,
    **options: Any,
) -> tuple[Any, float]:
    """Runs an experiment with default files and output. Returns its results and its seconds."""
    start = time.perf_counter()
    results = tune.Tuner(
        trainable,
        param_space=space or {"x": tune.uniform(0, 1)},
        tune_config=tune.TuneConfig(metric="loss", mode="min", **options),
        run_config=tune.RunConfig(name="bench", storage_path=directory, **(run or {})),
    ).fit()
    seconds = time.perf_counter() - start
    if results.num_errors:
        raise results.errors[0]
    return results, seconds


def trials(tune: Any, directory: str, count: int, reuse: bool) -> float:
    """Trials a second."""

    def nothing(config: dict[str, Any]) -> dict[str, Any]:
        return {"loss": config["x"]}

    return (
        count / fit(tune, directory, nothing, num_samples=count, reuse_actors=reuse)[1]
    )


def torch_trials(tune: Any, directory: str, count: int, used: bool) -> float:
    """Fresh trials a second, from a driver that has imported torch."""
    import torch

    def one_tensor(config: dict[str, Any]) -> dict[str, Any]:
        return {"loss": torch.tensor(config["x"]).square().item()}

    if not used:
        return trials(tune, directory, count, reuse=False)
    return count / fit(tune, directory, one_tensor, num_samples=count)[1]


def results(tune: Any, directory: str, count: int, callback: bool = False) -> float:
    """Results a second."""
    report, heard = tune.report, []

    def stream(config: dict[str, Any]) -> None:
        for step in range(count // WORKERS):
            report({"loss": config["x"] / (step + 1)})

    class Listener(tune.Callback):
        def on_trial_result(
            self, iteration: int, trials: Any, trial: Any, result: Any, **info: Any
        ) -> None:
            heard.append(result["loss"])

    run = {"callbacks": [Listener()] if callback else None}
    seconds = fit(tune, directory, stream, run, num_samples=WORKERS)[1]
    assert len(heard) == (count if callback else 0)
    return count / seconds


def checkpoints(tune: Any, directory: str, count: int) -> float:
    """Checkpoints of 1 KB a second, keeping two."""
    report, from_directory = tune.report, tune.Checkpoint.from_directory

    def save(config: dict[str, Any]) -> None:
        for step in range(count // WORKERS):
            with TemporaryDirectory() as source:
                Path(source, "weights").write_bytes(os.urandom(1024))
                report({"loss": 1 / (step + 1)}, checkpoint=from_directory(source))

    run = {"checkpoint_config": tune.CheckpointConfig(num_to_keep=2)}
    return count / fit(tune, directory, save, run, num_samples=WORKERS)[1]


def busy_slots(tune: Any, directory: str, slots: int, seconds: int) -> float:
    """The percentage of the slots' time that trials of one second spend sleeping."""
    log = Path(directory, "sleeps")

    def sleep(config: dict[str, Any]) -> dict[str, Any]:
        began = time.time()
        time.sleep(1)
        with open(log, "a") as file:
            file.write(f"{began} {time.time()}\n")
        return {"loss": 0}

    start = time.time()
    # The budget leaves the sleeps that straddle the window's end time to be logged.
    fit(
        tune,
        directory,
        sleep,
        num_samples=-1,
        time_budget_s=seconds + 2,
        reuse_actors=True,
    )
    spans = [tuple(map(float, line.split())) for line in log.read_text().splitlines()]
    slept = sum(max(0, min(end, start + seconds) - began) for began, end in spans)
    return 100 * slept / (slots * seconds)
