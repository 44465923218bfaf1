"""What only the Ray back end does."""

import os
import time

import pytest
from cluster_trials import tuner
from real_clusters import wait_until

import tunery
from tunery import tune

pytestmark = pytest.mark.full


def test_tasks_inside_a_trial_run_in_its_bundles(on_ray, tmp_path):
    import ray

    def trainable(config):
        @ray.remote
        def whereabouts():
            context = ray.get_runtime_context()
            return context.get_placement_group_id(), context.get_node_id()

        own = ray.get_runtime_context()
        group, node = ray.get(whereabouts.options(num_cpus=2).remote())
        return {
            "in_group": group == own.get_placement_group_id() != None,  # noqa: E711
            "is_apart": node != own.get_node_id(),
        }

    bundles = tune.PlacementGroupFactory([{"CPU": 1}, {"CPU": 2}], "STRICT_SPREAD")
    ray.init()
    try:
        with pytest.raises(ValueError, match="Ray is running already, so num_cpus"):
            tunery.init(backend="ray", num_cpus=1)
        tunery.init(backend="ray")
        (result,) = tuner(tune.with_resources(trainable, bundles), tmp_path).fit()
        assert result.metrics["in_group"] and result.metrics["is_apart"]
        tunery.shutdown()
        assert ray.is_initialized()
        wait_until(lambda: ray.available_resources().get("CPU") == 4, "all is free")
    finally:
        ray.shutdown()


def test_an_address_implies_ray(on_ray, monkeypatch):
    import ray

    monkeypatch.delenv("RAY_ADDRESS")
    monkeypatch.setenv("TUNERY_BACKEND", "local")
    tunery.init(address=on_ray.cluster.address)
    assert ray.is_initialized()
    assert tunery.cluster_resources()["CPU"] == 4
    tunery.shutdown()
    assert not ray.is_initialized()


def test_a_start_is_timed_once_ray_has_found_room(on_ray, tmp_path):
    import ray

    def start_slowly():
        while not (tmp_path / "over").exists():
            time.sleep(0.1)

    on_ray.init(runtime_env={"worker_process_setup_hook": start_slowly})
    rival = ray.util.placement_group([{"CPU": 2}] * 2)
    assert rival.wait(180)
    try:
        with tuner(
            lambda config: None, tmp_path, launch_timeout_s=0.5
        ).start() as runner:
            wait_until(lambda: runner.step() or runner.get_trials(), "there is a trial")
            until = time.monotonic() + 1.5
            while time.monotonic() < until:
                runner.step()
            assert [it.status for it in runner.get_trials()] == ["PENDING"]
            ray.util.remove_placement_group(rival)
            wait_until(lambda: runner.step() or runner.is_finished(), "it times out")
    finally:
        (tmp_path / "over").touch()
    assert "did not start within 0.5 s" in str(runner.get_results()[0].error)


def test_a_waiting_trial_is_demand_and_takes_a_node_that_joins(on_ray, tmp_path):
    import ray
    from ray.autoscaler.v2.sdk import get_cluster_status

    needs = {"GPU": 1, "licence": 1, "memory": 2**40}

    def has_demand():
        demands = get_cluster_status(on_ray.cluster.address).resource_demands
        groups = demands.placement_group_demand
        wanted = {
            name for one in groups for it in one.bundles_by_count for name in it.bundle
        }
        return wanted == set(needs)

    def trainable(config):
        here = ray.get_runtime_context().get_node_id()
        return {"devices": os.getenv("CUDA_VISIBLE_DEVICES"), "node": here}

    # Each trial lacks only one thing on the nodes that are there.
    def request(config):
        return tune.PlacementGroupFactory([{config["name"]: needs[config["name"]]}])

    on_ray.init()
    with tuner(
        tune.with_resources(trainable, request),
        tmp_path,
        {"name": tune.grid_search(list(needs))},
        queue_trials=True,
    ).start() as runner:
        wait_until(lambda: runner.step() or has_demand(), "the autoscaler sees demand")
        node = on_ray.add_node(
            num_cpus=0, num_gpus=1, memory=2**40, resources={"licence": 1}
        )
        try:
            while not runner.is_finished():
                runner.step()
        finally:
            on_ray.remove_node(node)
    results = runner.get_results()
    assert [it.metrics["node"] for it in results] == [node.node_id] * 3
    assert results[0].metrics["devices"] == "0"
