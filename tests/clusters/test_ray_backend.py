"""What only the Ray back end does."""

import os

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


def test_a_waiting_trial_is_demand_and_takes_a_node_that_joins(on_ray, tmp_path):
    from ray.autoscaler.v2.sdk import get_cluster_status

    def has_demand():
        demands = get_cluster_status(on_ray.cluster.address).resource_demands
        groups = demands.placement_group_demand
        return any("GPU" in it.bundle for one in groups for it in one.bundles_by_count)

    trainable = tune.with_resources(
        lambda config: {"devices": os.environ["CUDA_VISIBLE_DEVICES"]},
        {"cpu": 1, "gpu": 1},
    )
    on_ray.init()
    with tuner(trainable, tmp_path, queue_trials=True).start() as runner:
        wait_until(lambda: runner.step() or has_demand(), "the autoscaler sees demand")
        node = on_ray.add_node(num_cpus=1, num_gpus=1)
        try:
            while not runner.is_finished():
                runner.step()
        finally:
            on_ray.remove_node(node)
    assert runner.get_results()[0].metrics["devices"] == "0"
