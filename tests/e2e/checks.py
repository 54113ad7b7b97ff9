"""What must hold for any deployed fleet."""

from gpufleet.kube import is_true
from gpufleet.objects import cluster_objects
from gpufleet.plan import plan_from_config
from gpufleet.stackfile import StackConfig
from tests.e2e.engine import PARALLEL


def assert_connected(fleet):
    connections = fleet.items("manager", "multikueueclusters")
    active = {item["metadata"]["name"] for item in connections if is_true(item, "Active")}
    assert active == set(fleet.workers)
    for cluster in ["manager", *fleet.workers]:
        queues = fleet.items(cluster, "clusterqueues") + fleet.items(cluster, "localqueues")
        assert queues
        assert [queue["metadata"]["name"] for queue in queues if not is_true(queue, "Active")] == []


def assert_no_change_even_after_a_refresh(fleet):
    assert fleet.preview() == []
    fleet.must("refresh", "--yes", "--skip-preview", *PARALLEL)
    assert fleet.preview() == []


def assert_destroy_leaves_nothing(fleet):
    fleet.must("destroy", "--yes", "--skip-preview", *PARALLEL)
    assert not fleet.state().get("resources")
    assert fleet.home.read("google") == {}
    assert fleet.home.journal("faults") == []


def strict_validation(fleet, cluster, objects):
    flags = ["--server-side", "--force-conflicts", "--dry-run=server", "--validate=strict"]
    listing = {"apiVersion": "v1", "kind": "List", "items": objects}
    return fleet.kubectl(cluster, "apply", *flags, "--filename=-", stdin=listing)


def assert_strictly_valid(fleet):
    plan = plan_from_config(StackConfig(fleet.name, fleet.config))
    for name, cluster in plan.clusters.items():
        run = strict_validation(fleet, name, cluster_objects(plan, cluster))
        assert run.status == 0, run.output
