"""Bad options are refused as a scheduler or stopper is made, by name."""

import math
import pickle

import pytest
from scheduled_trials import Level

from tunery import tune
from tunery.tune import schedulers, stopper
from tunery.tune.schedulers import PB2, ASHAScheduler, HyperBandScheduler
from tunery.tune.schedulers import PopulationBasedTraining as PBT
from tunery.tune.schedulers.resource_changing_scheduler import DistributeResources

VARIED = {"hyperparam_mutations": {"lr": [1, 2]}}


@pytest.mark.parametrize(
    ("make", "options", "problem"),
    [
        (ASHAScheduler, {"max_t": 0}, "max_t must be a finite number above 0, not 0"),
        (ASHAScheduler, {"max_t": math.inf}, "max_t must be"),
        (ASHAScheduler, {"max_t": 3, "grace_period": 4}, "longer than max_t"),
        (ASHAScheduler, {"reduction_factor": 1}, "reduction_factor must be"),
        (ASHAScheduler, {"brackets": 10**12}, "rungs"),
        (ASHAScheduler, {"mode": "best"}, "mode must be"),
        (ASHAScheduler, {"time_attr": ""}, "time_attr must be"),
        (ASHAScheduler, {"promote": "yes"}, "promote must be true or false"),
        (schedulers.PASHAScheduler, {"epsilon": -1}, "epsilon must be"),
        (HyperBandScheduler, {"max_t": math.nan}, "max_t must be"),
        (HyperBandScheduler, {"reduction_factor": 1.0001}, "brackets"),
        (schedulers.MedianStoppingRule, {"grace_period": "1"}, "grace_period must be"),
        (PBT, {}, "nothing to vary"),
        (PBT, {"hyperparam_mutations": {"a": {"b": 1}}}, '"a/b": give a list'),
        (PBT, {"hyperparam_mutations": {"a": []}}, '"a"'),
        (PBT, {"hyperparam_mutations": [1]}, "hyperparam_mutations must be a mapping"),
        (PBT, {"custom_explore_fn": 1}, "custom_explore_fn must be a function"),
        (PBT, {**VARIED, "quantile_fraction": 0.6}, "from 0 to 0.5"),
        (PBT, {**VARIED, "perturbation_interval": 0}, "perturbation_interval must be"),
        (PBT, {**VARIED, "perturbation_factors": ()}, "perturbation_factors must be"),
        (PB2, {}, "hyperparam_bounds must be"),
        (
            PB2,
            {"hyperparam_bounds": {"lr": [2, 1]}},
            r'"lr" must be \[lowest, highest\]',
        ),
        (DistributeResources, {"increase_by": {"CPU": -1}}, "increase_by must be"),
        (stopper.MaximumIterationStopper, {"max_iter": 1.5}, "max_iter must be"),
        (stopper.TimeoutStopper, {"timeout": "1h"}, "timeout must be"),
        (stopper.TrialPlateauStopper, {"metric": "s", "metric_threshold": 1}, "mode"),
        (stopper.ExperimentPlateauStopper, {"metric": "s", "top": 1}, "top must be"),
    ],
)
def test_a_bad_option_is_refused_at_once(make, options, problem):
    with pytest.raises(ValueError, match=problem):
        make(**options)


def test_an_array_is_a_list_of_mutations():
    import numpy

    given = PBT(hyperparam_mutations={"lr": numpy.array([1, 2])})
    assert given._spec() == PBT(**VARIED)._spec()


def test_the_median_rule_goes_by_its_name_in_sweep_files():
    assert isinstance(tune.create_scheduler("median"), schedulers.MedianStoppingRule)


def test_a_scheduler_without_an_objective_is_refused(fit):
    with pytest.raises(ValueError, match="needs a metric and a mode"):
        fit(Level, scheduler=ASHAScheduler(), metric=None, mode=None)
    with pytest.raises(ValueError, match="no mode"):
        fit(Level, scheduler=ASHAScheduler(metric="score"), metric=None, mode=None)


def test_only_asha_takes_several_objectives(fit):
    with pytest.raises(ValueError, match="by one metric, but there are 2"):
        fit(Level, scheduler=HyperBandScheduler(), metric=["a", "b"], mode="max")


def test_a_scheduler_can_be_pickled_and_used_twice(fit):
    scheduler = pickle.loads(pickle.dumps(ASHAScheduler(max_t=2)))
    for level in (9, 1):
        (result,) = fit(Level, {"level": level}, scheduler=scheduler)
        assert result.metrics["training_iteration"] == 2


def test_schedulers_are_made_by_name():
    assert type(tune.create_scheduler("pasha")) is schedulers.PASHAScheduler
    assert type(tune.create_scheduler("pb2", hyperparam_bounds={"a": [0, 1]})) is PB2


def test_a_subclass_may_set_an_option_through_its_attribute(fit):
    class Short(ASHAScheduler):
        def __init__(self):
            super().__init__()
            self._max_t = 2

    (result,) = fit(Level, {"level": 1}, scheduler=Short())
    assert result.metrics["training_iteration"] == 2


def test_overriding_a_private_method_of_rays_is_refused_rather_than_ignored(fit):
    class Own(PBT):
        def _get_new_config(self, trial, trial_to_clone):
            return {"lr": 1}, {}

    with pytest.raises(ValueError, match="Own overrides _get_new_config"):
        fit(Level, {"level": 1}, scheduler=Own(**VARIED))
