"""Trainables with known curves, and ways to read what became of them."""

import json
from pathlib import Path
from tempfile import TemporaryDirectory

from tunery import tune


class Level(tune.Trainable):
    """Scores config["level"] at every step, and ends by itself at config["steps"]."""

    def step(self):
        done = self.iteration + 1 >= self.config.get("steps", 150)
        return {"score": self.config["level"], "done": done}

    def save_checkpoint(self, checkpoint_dir):
        return {}

    def load_checkpoint(self, checkpoint):
        pass

    def reset_config(self, new_config):
        return True


def climb(config):
    """Adds config["by"] to its score at each step, with a checkpoint every time."""
    step, score = 0, 0
    if checkpoint := tune.get_checkpoint():
        with checkpoint.as_directory() as directory:
            step, score = json.loads(Path(directory, "state").read_text())
    cpus = tune.get_context().get_trial_resources().required_resources["CPU"]
    while step < config.get("steps", 6):
        step, score = step + 1, score + config["by"]
        with TemporaryDirectory() as directory:
            Path(directory, "state").write_text(json.dumps([step, score]))
            tune.report(
                {"score": score, "by": config["by"], "cpus": cpus},
                checkpoint=tune.Checkpoint.from_directory(directory),
            )


def scrambled(count, **constants):
    levels = [number * 37 % 101 for number in range(count)]
    return {"level": tune.grid_search(levels), **constants}


def steps(results):
    return [result.metrics["training_iteration"] for result in results]


def history(result, key):
    lines = Path(result.path, "result.json").read_text().splitlines()
    return [json.loads(line)[key] for line in lines]


def run_to_the_end(runner):
    with runner:
        while not runner.is_finished():
            runner.step()
        return runner.get_trials()
