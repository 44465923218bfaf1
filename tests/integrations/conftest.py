import pytest

import tunery
from tunery import tune


@pytest.fixture
def fit(tmp_path):
    """Runs an experiment named "run", in which no trial may fail. Keywords go to TuneConfig."""

    def run(trainable, param_space=None, stop=None, **options):
        results = tune.Tuner(
            trainable,
            param_space=param_space,
            tune_config=tune.TuneConfig(reuse_actors=True, **options),
            run_config=tune.RunConfig(
                name="run", storage_path=tmp_path, verbose=0, stop=stop
            ),
        ).fit()
        assert not results.errors
        return results

    tunery.init(num_cpus=1)
    yield run
    tunery.shutdown()
