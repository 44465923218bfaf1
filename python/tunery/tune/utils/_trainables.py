"""Tries a class trainable out before an experiment depends on it."""

from __future__ import annotations

from typing import Any


def validate_save_restore(
    trainable_cls: Any, config: dict[str, Any] | None = None, num_gpus: int = 0
) -> bool:
    """Trains for three steps, saves, and trains on from there in another process.

    Raises what the class raised, if anything.
    """
    import tempfile

    from tunery import tune

    if not (
        isinstance(trainable_cls, type) and issubclass(trainable_cls, tune.Trainable)
    ):
        raise TypeError(f"{trainable_cls!r} is not a subclass of tune.Trainable")
    trainable = tune.with_resources(trainable_cls, {"cpu": 1, "gpu": num_gpus})
    with tempfile.TemporaryDirectory() as storage:
        options: dict[str, Any] = {
            "config": config,
            "storage_path": storage,
            "fail_fast": "raise",
            "verbose": 0,
        }
        stop = {"training_iteration": 3}
        (first,) = tune.run(
            trainable, stop=stop, checkpoint_at_end=True, **options
        ).trials
        if first.checkpoint is None:
            raise tune.TuneError(f"{trainable_cls.__name__} saved no checkpoint")
        stop = {"training_iteration": 5}
        tune.run(trainable, stop=stop, restore=first.checkpoint.path, **options)
    return True
