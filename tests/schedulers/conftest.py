import pytest

import tunery
from tunery import tune

RUN_OPTIONS = {"name", "stop", "checkpoint_config", "failure_config"}


@pytest.fixture(autouse=True)
def four_cpus():
    tunery.init(num_cpus=4)
    yield
    tunery.shutdown()


@pytest.fixture
def tuner(tmp_path):
    """A quiet Tuner that maximises `score`. Keywords go to the config that owns them."""

    def make(trainable, space=None, **options):
        run_options = {key: options.pop(key) for key in RUN_OPTIONS & set(options)}
        defaults = {"metric": "score", "mode": "max", "reuse_actors": True, "seed": 0}
        return tune.Tuner(
            trainable,
            param_space=space,
            tune_config=tune.TuneConfig(**{**defaults, **options}),
            run_config=tune.RunConfig(
                storage_path=str(tmp_path), verbose=0, **run_options
            ),
        )

    return make


@pytest.fixture
def fit(tuner):
    return lambda *arguments, **options: tuner(*arguments, **options).fit()
