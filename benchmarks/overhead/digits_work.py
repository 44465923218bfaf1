"""The digits demo with each trial's config and number of epochs fixed, so that all do the same."""

import multiprocessing
import pickle
import random
import time
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from sklearn.datasets import load_digits
from sklearn.neural_network import MLPClassifier
from threadpoolctl import threadpool_limits
from tuners import WORKERS, fit

# About what the demo's ASHA leaves: a third of the trials pass each rung.
EPOCHS = [3] * 38 + [9] * 15 + [27] * 4 + [30] * 7


def configs() -> list[dict[str, Any]]:
    dice = random.Random(0)
    return [
        {
            "epochs": epochs,
            "lr": 10 ** dice.uniform(-4, -1),
            "width": dice.choice([32, 64, 128, 256]),
            "batch_size": dice.choice([32, 64, 128]),
        }
        for epochs in dice.sample(EPOCHS, len(EPOCHS))
    ]


def epochs(config: dict[str, Any], data: Any) -> Iterator[tuple[float, str]]:
    """Each epoch's loss, and a directory with its model."""
    images, labels = data
    model = MLPClassifier(
        (config["width"],),
        learning_rate_init=config["lr"],
        batch_size=config["batch_size"],
        random_state=0,
    )
    for _ in range(config["epochs"]):
        model.partial_fit(images[:1010] / 16, labels[:1010], classes=range(10))
        with TemporaryDirectory() as directory:
            Path(directory, "model.pkl").write_bytes(pickle.dumps(model))
            yield 1 - model.score(images[1010:1347] / 16, labels[1010:1347]), directory


def tuned(tune: Any, directory: str, reuse: bool) -> float:
    report, from_directory = tune.report, tune.Checkpoint.from_directory

    def train(config: dict[str, Any], data: Any) -> None:
        for loss, saved in epochs(config["trial"], data):
            report({"loss": loss}, checkpoint=from_directory(saved))

    keep = tune.CheckpointConfig(
        num_to_keep=2, checkpoint_score_attribute="loss", checkpoint_score_order="min"
    )
    trainable = tune.with_parameters(train, data=load_digits(return_X_y=True))
    space = {"trial": tune.grid_search(configs())}
    return fit(
        tune,
        directory,
        trainable,
        {"checkpoint_config": keep},
        space,
        reuse_actors=reuse,
    )[1]


def best_loss(config: dict[str, Any], data: Any) -> float:
    return min(loss for loss, _ in epochs(config, data))


def pooled(package: str, directory: str) -> float:
    data = load_digits(return_X_y=True)
    start = time.perf_counter()
    with (
        threadpool_limits(1),
        multiprocessing.get_context("fork").Pool(WORKERS) as pool,
    ):
        pool.starmap(best_loss, [(config, data) for config in configs()], chunksize=1)
    return time.perf_counter() - start
