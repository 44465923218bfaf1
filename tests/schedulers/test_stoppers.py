"""Stop dicts and the built-in stoppers, inside the engine and called directly."""

import math
from datetime import timedelta

import pytest
from scheduled_trials import Level, climb, steps

from tunery import tune
from tunery.tune.schedulers import ASHAScheduler
from tunery.tune.stopper import (
    CombinedStopper,
    ExperimentPlateauStopper,
    FunctionStopper,
    MaximumIterationStopper,
    NoopStopper,
    TimeoutStopper,
    TrialPlateauStopper,
)


def answers(stopper, values):
    return "".join("x" if stopper("a", {"s": value}) else "." for value in values)


@pytest.mark.parametrize("stop", [{"val/score": 3}, {"val": {"score": 3}}])
def test_a_stop_dict_reaches_into_nested_results(fit, stop):
    def nested(config):
        for score in (1, math.nan, None, 3, 4):
            tune.report({"score": 0, "val": {"score": score}})

    assert steps(fit(nested, stop=stop)) == [4]


def test_a_stop_dict_of_no_numbers_is_refused(fit):
    with pytest.raises(ValueError, match='"score" must be a number'):
        fit(Level, {"level": 1}, stop={"score": "high"})


def test_maximum_iterations_counts_results_across_pauses(fit):
    def own_iterations(config):
        for step in range(9):
            tune.report({"score": 1, "training_iteration": 100 * step})

    stop = MaximumIterationStopper(5)
    assert steps(fit(own_iterations, stop=stop)) == [400]
    pausing = ASHAScheduler(max_t=9, reduction_factor=2, promote=True)
    space = {"by": tune.grid_search([2, 1]), "steps": 9}
    results = fit(climb, space, stop=stop, scheduler=pausing, max_concurrent_trials=1)
    assert steps(results) == [5, 1]


def test_trial_plateau_waits_for_its_grace_period_and_threshold():
    def plateau(**options):
        return TrialPlateauStopper("s", num_results=2, **{"grace_period": 1, **options})

    assert answers(plateau(), [4, 4, 5, math.nan, math.nan, 6, 6]) == ".x....x"
    assert answers(plateau(grace_period=3), [4, 4, 4]) == "..x"
    assert (
        answers(plateau(metric_threshold=5, mode="max"), [4, 4, 5, 5, 6, 6]) == "...x.x"
    )
    assert (
        answers(plateau(metric_threshold=5, mode="min"), [4, 4, 5, 5, 6, 6]) == ".x.x.."
    )


def test_steps_that_a_retry_repeats_make_no_plateau(fit, tmp_path):
    def fails_once(config):
        for score in range(4):
            tune.report({"score": score})
            if not (tmp_path / "failed").exists():
                (tmp_path / "failed").touch()
                raise RuntimeError

    stop = TrialPlateauStopper("score", num_results=2, grace_period=1)
    retry = tune.FailureConfig(max_failures=1)
    assert steps(fit(fails_once, stop=stop, failure_config=retry)) == [4]


def test_experiment_plateau_looks_at_the_best_values_with_patience():
    values = [4, 1, math.nan, 1, 5, 0]
    assert answers(ExperimentPlateauStopper("s", top=2), values) == "...xx."
    assert answers(ExperimentPlateauStopper("s", top=2, patience=2), values) == "....x."
    assert answers(ExperimentPlateauStopper("s", top=2, mode="max"), values) == "......"


def test_experiment_plateau_ends_an_unbounded_search(fit):
    stop = ExperimentPlateauStopper("score", top=5, mode="max")
    space = {"level": 1, "steps": 2}
    results = fit(Level, space, stop=stop, num_samples=-1, max_concurrent_trials=1)
    assert steps(results) == [2, 2, 1]


def test_a_timeout_ends_an_endless_trial(fit):
    stop = TimeoutStopper(timedelta(milliseconds=300))
    results = fit(Level, {"level": 1, "steps": math.inf}, stop=stop)
    assert results.num_terminated == len(results)
    assert TimeoutStopper(0).stop_all() and not TimeoutStopper(3600).stop_all()


def test_built_in_and_users_stoppers_mix(fit):
    class OnlyLevelTwo(tune.Stopper):
        def __init__(self):
            self.inner = MaximumIterationStopper(2)

        def __call__(self, trial_id, result):
            return self.inner(trial_id, result) and result["score"] == 2

    stop = CombinedStopper(
        NoopStopper(),
        FunctionStopper(lambda _, result: result["score"] == 1),
        CombinedStopper(OnlyLevelTwo(), MaximumIterationStopper(3)),
    )
    space = {"level": tune.grid_search([1, 2, 3])}
    assert steps(fit(Level, space, stop=stop)) == [1, 2, 3]


def test_every_part_of_a_combined_stopper_sees_every_result():
    first_only = FunctionStopper(lambda _, result: result["s"] == 1)
    stopper = CombinedStopper(first_only, MaximumIterationStopper(3))
    assert answers(stopper, [1, 2, 3]) == "x.x"


def test_each_key_that_would_stop_trials_but_is_missing_gets_one_warning(fit, capfd):
    stop = [{"epoch": 1, "score": 99}, TrialPlateauStopper("scroe")]
    scheduler = ASHAScheduler(time_attr="seconds")
    fit(Level, {"level": 1, "steps": 3}, stop=stop, scheduler=scheduler, num_samples=2)
    output = " ".join("".join(capfd.readouterr()).split())
    for words in ('criterion "epoch"', 'metric "scroe"', 'time_attr "seconds"'):
        assert output.count(words) == 1
    assert output.count("stops no trial") == 3


def test_a_subclass_may_set_an_option_through_its_attribute(fit):
    class Short(MaximumIterationStopper):
        def __init__(self):
            super().__init__(9)
            self._max_iter = 2

    assert steps(fit(Level, {"level": 1}, stop=Short())) == [2]
