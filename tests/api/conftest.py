import pytest

import tunery
from tunery import tune

RUN_OPTIONS = {
    "name",
    "stop",
    "callbacks",
    "checkpoint_config",
    "failure_config",
    "progress_reporter",
    "log_to_file",
}


@pytest.fixture(autouse=True)
def two_cpus():
    tunery.init(num_cpus=2)
    yield
    tunery.shutdown()


@pytest.fixture
def tuner(tmp_path):
    """Makes a Tuner. Keywords go to RunConfig or TuneConfig, whichever owns them."""

    def make(trainable, param_space=None, **options):
        run_options = {key: options.pop(key) for key in RUN_OPTIONS & set(options)}
        return tune.Tuner(
            trainable,
            param_space=param_space,
            tune_config=tune.TuneConfig(**options),
            run_config=tune.RunConfig(
                storage_path=tmp_path / "runs", verbose=0, **run_options
            ),
        )

    return make
