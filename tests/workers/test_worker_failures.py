"""However a trial goes wrong, its error says how."""

import os
import pickle
import signal
import sys
import threading
from pathlib import Path

import pytest

from tunery import tune


def test_every_kind_of_death_is_named(fit, start_method):
    def trainable(config):
        print("last words")
        match config["by"]:
            case "segfault":
                import resource

                resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
                os.kill(os.getpid(), signal.SIGSEGV)
            case "kill":
                os.kill(os.getpid(), signal.SIGKILL)
            case "_exit":
                os._exit(0)
            case "exit 3":
                sys.exit(3)
            case "interrupt":
                raise KeyboardInterrupt
        sys.exit()

    ways = ["segfault", "kill", "_exit", "exit 3", "interrupt", "exit"]
    results = fit(trainable, {"by": tune.grid_search(ways)}, start_method=start_method)
    segfault, kill, _exit, exit_3, interrupt, clean = results
    assert "SIGSEGV" in str(segfault.error)
    report = Path(segfault.path, "error.txt").read_text()
    assert "last words" in report and "in trainable" in report
    assert "SIGKILL" in str(kill.error)
    assert "exited with code 0" in str(_exit.error)
    assert "sys.exit(3)" in str(exit_3.error)
    assert isinstance(interrupt.error, RuntimeError)
    assert clean.error is None


def test_exceptions_arrive_as_themselves(fit):
    class Picky(Exception):
        def __init__(self, code, text):
            super().__init__(f"{code}: {text}")
            self.code = code

    def trainable(config):
        error = Picky(7, "no good")
        if config["holds_lock"]:
            error.lock = threading.Lock()
        raise error

    plain, locked = fit(trainable, {"holds_lock": tune.grid_search([False, True])})
    assert isinstance(plain.error, Picky) and plain.error.code == 7
    assert isinstance(locked.error, Picky) and "7: no good" in str(locked.error)
    assert pickle.loads(Path(plain.path, "error.pkl").read_bytes()).code == 7
    traceback = Path(plain.path, "error.txt").read_text()
    assert "raise error" in traceback and "_worker" + os.sep not in traceback


def test_a_relative_path_gets_a_hint_or_works(fit, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("data.txt").write_text("5")

    def trainable(config):
        return {"value": int(Path(config["name"]).read_text())}

    moved, missing = fit(trainable, {"name": tune.grid_search(["data.txt", "none"])})
    assert isinstance(moved.error, FileNotFoundError)
    assert "chdir_to_trial_dir=False" in str(moved.error)
    assert "chdir_to_trial_dir" not in str(missing.error)
    (stayed,) = fit(trainable, {"name": "data.txt"}, chdir_to_trial_dir=False)
    assert stayed.metrics["value"] == 5


def test_mistaken_reports_are_refused_with_a_remedy(fit):
    def trainable(config):
        deep = 0
        for _ in range(100):
            deep = [deep]
        match config["mistake"]:
            case "number":
                tune.report(0.3)
            case "path":
                tune.report({}, checkpoint="somewhere")
            case "missing":
                tune.report({}, checkpoint=tune.Checkpoint("nowhere"))
            case "deep":
                tune.report({"tree": deep})
            case "large":
                tune.report({"small": 1, "blob": "x" * (17 << 20)})
        return "text"

    expected = {
        "number": "takes a dict of metrics",
        "path": "Checkpoint.from_directory",
        "missing": "nowhere does not exist",
        "deep": "32",
        "large": 'limit of 16 MiB at "blob"',
        "returned": "must return a dict of metrics, one number or nothing",
    }
    for result in fit(trainable, {"mistake": tune.grid_search(list(expected))}):
        assert expected[result.config["mistake"]] in str(result.error)


def old_style(config, checkpoint_dir=None): ...
def needs_more(config, data): ...
async def asynchronous(config): ...


class NoStep(tune.Trainable): ...


@pytest.mark.parametrize(
    ("trainable", "message"),
    [
        (old_style, r"def old_style\(config\):.*get_checkpoint"),
        (needs_more, "'data'.*with_parameters"),
        (lambda: 1, "takes the config first"),
        (asynchronous, "asyncio.run"),
        (dict, "derive from tunery.tune.Trainable"),
        (NoStep, "must define step"),
        (NoStep(), "not an instance"),
        (3, "not int"),
    ],
)
def test_what_is_no_trainable_is_refused_at_once(fit, tmp_path, trainable, message):
    with pytest.raises((TypeError, ValueError), match=message):
        fit(trainable)
    assert not list(tmp_path.glob("runs/*"))


def test_what_cannot_be_pickled_is_named(fit):
    guard = threading.Lock()

    def helper():
        return guard

    with pytest.raises(TypeError, match="_thread.lock.*`guard`"):
        fit(lambda config: helper())
    with pytest.raises(TypeError, match="'data' in with_parameters.*_thread.lock"):
        fit(tune.with_parameters(needs_more, data=guard))


def test_a_child_of_the_trial_cannot_report_or_go_on_as_a_worker(fit):
    def trainable(config):
        if (child := os.fork()) == 0:
            try:
                tune.report({"from_child": True})
            except RuntimeError:
                sys.exit(5)
        return {"code": os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])}

    (result,) = fit(trainable)
    assert (result.metrics["code"], result.metrics["training_iteration"]) == (5, 1)
