"""Population based training of a small PyTorch network that separates two spirals.

Every few epochs the worst trials take over the best ones' weights, with a changed learning rate
and momentum. The outcome is a trained model, and the schedule that trained it.
"""

import argparse
import json
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import torch
from torch import nn

from tunery import tune
from tunery.tune.schedulers import PopulationBasedTraining

EPOCHS = 26
SPACE = {"lr": tune.loguniform(1e-3, 0.3), "momentum": tune.choice([0, 0.5, 0.8, 0.9])}


def spirals(count: int, seed: int) -> tuple[torch.Tensor, torch.Tensor]:
    generator = torch.Generator().manual_seed(seed)
    labels = torch.arange(count) % 2
    radius = 0.2 + 1.8 * torch.rand(count, generator=generator)
    angle = 4 * radius + torch.pi * labels
    points = radius[:, None] * torch.stack([angle.cos(), angle.sin()], dim=1)
    return points + 0.08 * torch.randn(count, 2, generator=generator), labels


def make_model() -> nn.Module:
    layers = [
        nn.Linear(2, 64),
        nn.ReLU(),
        nn.Linear(64, 64),
        nn.ReLU(),
        nn.Linear(64, 2),
    ]
    return nn.Sequential(*layers)


def load(checkpoint: tune.Checkpoint) -> dict[str, Any]:
    with checkpoint.as_directory() as directory:
        return torch.load(Path(directory, "state.pt"))


@torch.no_grad()
def accuracy(model: nn.Module, points: torch.Tensor, labels: torch.Tensor) -> float:
    return (model(points).argmax(dim=1) == labels).float().mean().item()


def train(config: dict[str, Any]) -> None:
    (points, labels), validation = spirals(1024, seed=0), spirals(512, seed=1)
    torch.manual_seed(0)
    model, epochs_done = make_model(), 0
    # After an exploit, the checkpoint is another trial's and the config is new.
    if checkpoint := tune.get_checkpoint():
        state = load(checkpoint)
        model.load_state_dict(state["model"])
        epochs_done = state["epoch"]
    optimizer = torch.optim.SGD(model.parameters(), config["lr"], config["momentum"])

    for epoch in range(epochs_done + 1, EPOCHS + 1):
        torch.manual_seed(epoch)
        for batch in torch.randperm(len(labels)).split(32):
            optimizer.zero_grad()
            nn.functional.cross_entropy(model(points[batch]), labels[batch]).backward()
            optimizer.step()
        with TemporaryDirectory() as directory:
            state = {"model": model.state_dict(), "epoch": epoch}
            torch.save(state, Path(directory, "state.pt"))
            tune.report(
                {"accuracy": accuracy(model, *validation)},
                checkpoint=tune.Checkpoint.from_directory(directory),
            )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--storage-path", help="by default, ~/tunery_results")
    pbt = PopulationBasedTraining(
        time_attr="training_iteration",
        perturbation_interval=4,
        hyperparam_mutations=SPACE,
        synch=True,
    )
    results = tune.Tuner(
        train,
        param_space=SPACE,
        tune_config=tune.TuneConfig(
            metric="accuracy",
            mode="max",
            scheduler=pbt,
            num_samples=6,
            seed=0,
            # Trials take turns on the workers, which then need not start afresh each time.
            reuse_actors=True,
        ),
        run_config=tune.RunConfig(
            storage_path=parser.parse_args().storage_path,
            checkpoint_config=tune.CheckpointConfig(num_to_keep=1),
        ),
    ).fit()

    best = results.get_best_result()
    policy = Path(results.experiment_path, f"pbt_policy_{best.metrics['trial_id']}.txt")
    if policy.exists():
        for row in policy.read_text().splitlines():
            *_, epoch, old, new = json.loads(row)
            print(f"After epoch {epoch}: {old} -> {new}")
    print(f"Last config: {best.config}")
    model = make_model()
    model.load_state_dict(load(best.checkpoint)["model"])
    print(f"Held-out accuracy: {accuracy(model, *spirals(2048, seed=2)):.3f}")


if __name__ == "__main__":
    main()
