"""The order in which users' schedulers, searchers, stoppers and callbacks are called."""

import pytest
from impl import schedulers, search, tune
from support import Counter, history, last, stored_states


def recorders(events):
    """One of each, which all write to `events`."""

    class Scheduler(schedulers.FIFOScheduler):
        def on_trial_add(self, tune_controller, trial):
            events.append("scheduler add")

        def on_trial_result(self, tune_controller, trial, result):
            events.append(f"scheduler result {result['eval/score']}")
            return super().on_trial_result(tune_controller, trial, result)

        def on_trial_error(self, tune_controller, trial):
            events.append("scheduler error")

        def on_trial_complete(self, tune_controller, trial, result):
            events.append(f"scheduler complete {result['eval/score']}")

    class Searcher(search.Searcher):
        def suggest(self, trial_id):
            return {"x": 1}

        def on_trial_result(self, trial_id, result):
            events.append(f"searcher result {result['eval/score']}")

        def on_trial_complete(self, trial_id, result=None, error=False):
            events.append(
                "searcher error" if error else f"searcher done {result['done']}"
            )

    class Callback(tune.Callback):
        def on_trial_result(self, iteration, trials, trial, result, **info):
            events.append(f"callback result {result['eval']['score']} {result['done']}")

        def on_trial_recover(self, iteration, trials, trial, **info):
            events.append("callback recover")

        def on_trial_error(self, iteration, trials, trial, **info):
            events.append("callback error")

        def on_trial_complete(self, iteration, trials, trial, **info):
            events.append("callback complete")

    def stop(trial_id, result):
        events.append(f"stopper {result['eval']['score']}")
        return result["eval"]["score"] == 2

    return {
        "scheduler": Scheduler(),
        "search_alg": Searcher(),
        "callbacks": [Callback()],
        "stop": stop,
    }


def test_a_result_goes_to_stopper_scheduler_searcher_and_callback(fit):
    class Nested(Counter):
        def step(self):
            return {"eval": {"score": super().step()["total"]}}

    events = []
    fit(Nested, **recorders(events))
    assert events == [
        "scheduler add",
        "stopper 1",
        "scheduler result 1",
        "searcher result 1",
        "callback result 1 False",
        "stopper 2",
        "callback result 2 True",
        "scheduler complete 2",
        "searcher done True",
        "callback complete",
    ]


def test_the_searcher_hears_only_of_the_final_failure(fit):
    events = []
    retry_once = tune.FailureConfig(max_failures=1)
    fit(lambda config: 1 / 0, failure_config=retry_once, **recorders(events))
    assert events == [
        "scheduler add",
        "scheduler error",
        "scheduler add",
        "callback recover",
        "scheduler error",
        "searcher error",
        "callback error",
    ]


def test_a_scheduler_picks_among_pending_trials_and_removes_one(fit):
    started, removed = [], []

    class LargestFirst(schedulers.FIFOScheduler):
        def on_trial_result(self, tune_controller, trial, result):
            started.append(trial.config["by"])
            for other in tune_controller.get_trials():
                if other.config["by"] == 1 and other.status == "PENDING":
                    tune_controller.stop_trial(other)
            return self.STOP

        def on_trial_remove(self, tune_controller, trial):
            removed.append(trial.config["by"])

        def choose_trial_to_run(self, tune_controller):
            live = tune_controller.get_live_trials()
            pending = [trial for trial in live if trial.status == "PENDING"]
            return max(pending, key=lambda trial: trial.config["by"], default=None)

    whole_machine = tune.with_resources(Counter, {"cpu": 2})
    fit(whole_machine, {"by": tune.grid_search([3, 2, 1])}, scheduler=LargestFirst())
    assert (started, removed) == ([3, 2], [1])


def test_a_scheduler_may_pause_through_the_controller_and_answer_noop(fit):
    class PausesOnce(schedulers.FIFOScheduler):
        def on_trial_result(self, tune_controller, trial, result):
            if result["training_iteration"] != 1:
                return self.CONTINUE
            tune_controller.pause_trial(trial, should_checkpoint=True)
            return self.NOOP

    (result,) = fit(Counter, scheduler=PausesOnce(), stop={"total": 3})
    assert history(result, "iterations_since_restore") == [1, 1, 2]


def test_a_callback_can_add_a_metric_and_ask_for_a_checkpoint(fit):
    class Edits(tune.Callback):
        def on_trial_result(self, iteration, trials, trial, result, **info):
            result["double"] = 2 * result["total"]
            result["should_checkpoint"] = result["total"] == 2

    no_last = tune.CheckpointConfig(checkpoint_at_end=False)
    results = fit(
        Counter, stop={"total": 3}, callbacks=[Edits()], checkpoint_config=no_last
    )
    assert last(results, "double") == [6]
    assert stored_states(results[0].path) == [2]


@pytest.mark.ray_differs("log_trial_restore is not called after a pause")
def test_a_logger_follows_a_trial_through_a_pause(fit):
    events = []

    class Logger(tune.logger.LoggerCallback):
        def setup(self, total_num_samples, **info):
            events.append(total_num_samples)

        def log_trial_start(self, trial):
            events.append("start")

        def log_trial_restore(self, trial):
            events.append("restore")

        def log_trial_save(self, trial):
            events.append("save")

        def log_trial_result(self, iteration, trial, result):
            events.append(result["total"])

        def log_trial_end(self, trial, failed=False):
            events.append(f"end {failed}")

    class Pauses(schedulers.FIFOScheduler):
        def on_trial_result(self, tune_controller, trial, result):
            return self.PAUSE

    no_last = tune.CheckpointConfig(checkpoint_at_end=False)
    options = {"callbacks": [Logger()], "checkpoint_config": no_last}
    fit(Counter, {"by": 5}, scheduler=Pauses(), stop={"total": 10}, **options)
    assert events == [1, "start", 5, "save", "start", "restore", 10, "end False"]
