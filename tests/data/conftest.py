import itertools

import pytest

from tunery import tune

_RUN_OPTIONS = {"verbose", "stop", "callbacks", "progress_reporter", "name"}


@pytest.fixture
def fit(tmp_path):
    """Run an experiment under `tmp_path`. Each option goes to the config that has it."""
    numbers = itertools.count()

    def run(trainable, space=None, **options):
        run_options = {
            name: options.pop(name)
            for name in list(options)
            if name in _RUN_OPTIONS or name.endswith("_config")
        }
        defaults = {"verbose": 0, "name": f"run{next(numbers)}"}
        return tune.Tuner(
            trainable,
            param_space=space,
            tune_config=tune.TuneConfig(**{"reuse_actors": True} | options),
            run_config=tune.RunConfig(storage_path=tmp_path, **defaults | run_options),
        ).fit()

    return run
