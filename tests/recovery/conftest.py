import pytest

from tunery import tune


@pytest.fixture
def study(tmp_path):
    """Runs a quiet experiment in tmp_path/study. Keywords go to the config that owns them."""

    def run(trainable, space=None, **options):
        owned = {"stop", "checkpoint_config", "failure_config"} & set(options)
        run_options = {key: options.pop(key) for key in owned}
        return tune.Tuner(
            trainable,
            param_space=space,
            tune_config=tune.TuneConfig(**options),
            run_config=tune.RunConfig(
                name="study", storage_path=str(tmp_path), verbose=0, **run_options
            ),
        ).fit()

    return run
