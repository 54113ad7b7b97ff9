"""The Kubernetes objects of a plan, as data."""

from gpufleet.objects.access import multikueue_cluster, worker_access
from gpufleet.objects.base import Manifest
from gpufleet.objects.front_door import front_door
from gpufleet.objects.manager_queues import manager_queues
from gpufleet.objects.teams import team_objects
from gpufleet.objects.worker_queues import worker_queues
from gpufleet.plan import Cluster, Plan, Worker


def queue_objects(plan: Plan, cluster: Cluster) -> list[Manifest]:
    """Team namespaces and queues, each after whatever it refers to."""
    queues = worker_queues(plan, cluster) if isinstance(cluster, Worker) else manager_queues(plan)
    return [*team_objects(plan, cluster), *queues]


def cluster_objects(plan: Plan, cluster: Cluster) -> list[Manifest]:
    """Everything that the plan puts on a cluster, but for Secrets and the charts' own objects."""
    if isinstance(cluster, Worker):
        return [*queue_objects(plan, cluster), *worker_access(plan.frameworks)]
    return [
        *front_door(plan.frameworks),
        *map(multikueue_cluster, plan.workers.values()),
        *queue_objects(plan, cluster),
    ]
