"""Trainables that the tests of the API share."""

import time

from tunery import tune

SERIAL = {"max_concurrent_trials": 1, "reuse_actors": True}


def score(config):
    return {"score": config.get("x", 0)}


def three_steps(config):
    for step in (1, 2, 3):
        tune.report({"score": config.get("x", 1) * step})


class Counter(tune.Trainable):
    """Adds config["by"] to a total on every step."""

    def setup(self, config):
        self.total = 0

    def step(self):
        time.sleep(self.config.get("sleep", 0))
        self.total += self.config.get("by", 1)
        return {"total": self.total}

    def save_checkpoint(self, checkpoint_dir):
        return {"total": self.total}

    def load_checkpoint(self, state):
        self.total = state["total"]

    def reset_config(self, config):
        self.total = 0
        return True


def last(results, key):
    return [result.metrics[key] for result in results]


def history(result, key):
    return result.metrics_dataframe[key].tolist()


def step_until(runner, condition):
    while not condition():
        runner.step()
