"""Configs and metrics on their way from the driver to a trial, the journal and back."""

import collections
import decimal
import enum
import fractions
import math
import subprocess
import sys
import threading

import numpy as np
import pytest

from tunery import tune


def reopened(results):
    return tune.ResultGrid(tune.ExperimentAnalysis(results.experiment_path))


def echo(config):
    return {"seen": ascii(config)}


def test_plain_values_come_back_exactly(fit):
    config = {
        "flags": [True, 1, 1.0, False, 0, -0.0, None],
        "big": [2**63, -(2**63) - 1, 10**40],
        "floats": (math.nan, math.inf, -math.inf, 5e-324, 0.1 + 0.2),
        "by_layer": {1: "a", (2, 3): {"b": ()}, None: b"\x00\xff"},
        "text": ["", "名前", "lone \udc80", "nul \0"],
        "tagged": {"$float": "nan"},
    }
    results = fit(echo, config)
    for (result,) in (results, reopened(results)):
        assert result.metrics["seen"] == ascii(result.config) == ascii(config)


def test_integers_beyond_the_limit_of_str_survive(fit):
    (result,) = reopened(fit(lambda config: {"n": config["n"] + 1}, {"n": 10**5000}))
    assert result.metrics["n"] - 10**5000 == 1


def test_subclasses_in_a_config_keep_their_types(fit):
    class Level(enum.IntEnum):
        HIGH = 2

    Point = collections.namedtuple("Point", "x y")
    space = {
        "level": tune.choice([Level.HIGH]),
        "point": Point(
            tune.randint(3, 4), tune.sample_from(lambda c: c["point"].x * 2)
        ),
        "layers": collections.OrderedDict(b=tune.choice([1]), a=Point(0, 0)),
        "counts": collections.defaultdict(list, a=[1]),
    }
    expected = {
        "level": Level.HIGH,
        "point": Point(3, 6),
        "layers": collections.OrderedDict(b=1, a=Point(0, 0)),
        "counts": collections.defaultdict(list, a=[1]),
    }
    results = fit(echo, space)
    for (result,) in (results, reopened(results)):
        assert result.metrics["seen"] == ascii(result.config) == ascii(expected)
    assert results.get_dataframe()["config/layers/b"].tolist() == [1]


def test_a_dict_whose_keys_are_attributes_has_the_drawn_values_in_both(fit):
    class Attributes(dict):
        def __init__(self, **entries):
            super().__init__(entries)
            self.__dict__ = self

    space = Attributes(net=Attributes(width=tune.grid_search([4, 8])))
    results = fit(lambda config: {"width": config.net.width}, space)
    assert [result.metrics["width"] for result in results] == [4, 8]
    assert [result.config.net["width"] for result in results] == [4, 8]


def test_numpy_scalars_are_plain_and_arrays_keep_their_type_and_shape(fit):
    weights = np.arange(6, dtype="f2").reshape(2, 3).T
    space = {"rate": tune.grid_search(np.linspace(0, 1, 2)), "weights": weights}
    for result in reopened(fit(echo, space)):
        assert type(result.config["rate"]) is float
        np.testing.assert_array_equal(result.config["weights"], weights, strict=True)


def test_reported_scalars_of_any_library_are_plain_numbers(fit):
    class OnDevice:
        """Like a tensor on a GPU: it cannot be pickled, nor read where it is."""

        ndim = 0

        def __init__(self, on_host=False):
            self.lock, self.on_host = threading.Lock(), on_host

        def detach(self):
            return self

        def cpu(self):
            return OnDevice(on_host=True)

        def item(self):
            assert self.on_host
            return 0.5

    def trainable(config):
        return {
            "device": OnDevice(),
            "half": np.float16(0.5),
            "long": np.longdouble(0.5),
            "zero_dimensions": np.array(0.5),
            "decimal": decimal.Decimal("0.5"),
            "fraction": fractions.Fraction(1, 2),
            "nested": collections.OrderedDict(count=np.uint8(3), ok=np.bool_(True)),
            "curve": np.array([1, 2], dtype=">i4"),
            7: "seven",
        }

    (result,) = reopened(fit(trainable))
    metrics = result.metrics
    halves = "device", "half", "long", "zero_dimensions", "decimal", "fraction"
    assert [repr(metrics[key]) for key in halves] == ["0.5"] * 6
    assert repr(metrics["nested"]) == "{'count': 3, 'ok': True}"
    assert metrics["curve"].tolist() == [1, 2]
    assert metrics["7"] == "seven"


@pytest.mark.full
def test_the_driver_needs_no_torch_for_reported_tensors(tmp_path):
    script = f"""
import sys
from tunery import tune

def trainable(config):
    import torch
    loss = torch.ones(2, requires_grad=True).sum()
    return {{"loss": loss, "all": loss.repeat(2), "low": torch.ones(2).bfloat16()}}

run = tune.RunConfig(storage_path={str(tmp_path)!r}, verbose=0)
metrics = tune.Tuner(trainable, run_config=run).fit()[0].metrics
assert repr(metrics["loss"]) == "2.0"
assert (list(metrics["all"]), list(metrics["low"])) == ([2, 2], [1, 1])
assert "torch" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_a_report_that_cannot_be_stored_names_its_key(fit):
    def trainable(config):
        loop, deep = [], {}
        loop.append(loop)
        for _ in range(40):
            deep = {"d": deep}
        bad = {"loop": loop, "deep": deep, "lock": threading.Lock()}[config["kind"]]
        tune.report({"eval": {"bad": bad}})

    results = fit(trainable, {"kind": tune.grid_search(["loop", "deep", "lock"])})
    loop, deep, lock = map(str, results.errors)
    assert '"eval/bad/0" contains itself' in loop
    assert '"eval/bad/d/d/' in deep and "32 levels" in deep
    assert '"eval/bad" cannot be stored' in lock


def test_an_object_that_will_not_load_leaves_the_rest_readable(
    fit, tmp_path, monkeypatch
):
    source = tmp_path / "code" / "short_lived.py"
    source.parent.mkdir()
    source.write_text("class Model: pass\nclass Diverged(Exception): pass")
    monkeypatch.syspath_prepend(source.parent)
    import short_lived

    def trainable(config):
        tune.report({"score": 1, "model": config["model"]()})
        raise short_lived.Diverged("at step 1")

    results = fit(trainable, {"model": tune.choice([short_lived.Model]), "x": 2})
    del sys.modules["short_lived"]
    sys.path.remove(str(source.parent))

    (result,) = reopened(results)
    assert (result.metrics["score"], result.config["x"]) == (1, 2)
    assert repr(result.config["model"]) == "<unloadable Model>"
    assert repr(result.metrics["model"]) == "<unloadable Model()>"
    with pytest.raises(RuntimeError, match="No module named 'short_lived'"):
        result.config["model"]()
    assert isinstance(result.error, tune.TuneError)
    assert "Diverged: at step 1" in str(result.error)


def test_a_reused_worker_gives_each_trial_its_own_copy_of_an_object(fit):
    def trainable(config):
        config["seen"].add(config["x"])
        return {"size": len(config["seen"])}

    space = {"x": tune.grid_search([1, 2, 3]), "seen": set()}
    results = fit(trainable, space, max_concurrent_trials=1)
    assert [result.metrics["size"] for result in results] == [1, 1, 1]
