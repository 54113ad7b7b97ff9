"""Settings of Trainer, the MPI operator and the GPU operator."""

import copy
from collections.abc import Iterable
from typing import Any

from gpufleet import yamlio
from gpufleet.catalog import GPU_RESOURCE
from gpufleet.objects.base import Manifest, digest, name_of, rule
from gpufleet.objects.gang import SCHEDULER_NAMES
from gpufleet.objects.helm_values import SMALL_CONTROLLER, node_placement
from gpufleet.plan import Cluster, Worker
from gpufleet.plan.model import Trainer


def _gang_scheduler(cluster: Cluster) -> str | None:
    return cluster.gang_scheduler if isinstance(cluster, Worker) else None


def trainer_values(trainer: Trainer, cluster: Cluster) -> dict[str, Any]:
    chart = cluster.controllers.extras["kubeflow-trainer"]
    registry, _, repository = chart.image.partition("/")
    manager: dict[str, Any] = {
        **node_placement(cluster),
        "replicas": cluster.controllers.replicas,
        "resources": SMALL_CONTROLLER,
        # It reads its gates, and looks for PodGroup CRDs, only when it starts.
        "podAnnotations": {
            "gpufleet.dev/settings": "x" + digest([trainer.feature_gates, _gang_scheduler(cluster)])
        },
    }
    if trainer.feature_gates:
        manager["config"] = {"featureGates": dict(trainer.feature_gates)}
    return {
        "jobset": {"install": False},
        "image": {"registry": registry, "repository": repository, "tag": f"v{chart.version}"},
        "manager": manager,
    }


def mpi_objects(upstream: Iterable[Manifest], cluster: Cluster) -> list[Manifest]:
    """The operator's own objects, with its image, place, scheduler and one missing right."""
    objects = []
    for original in upstream:
        if name_of(original).startswith("kubeflow-mpijobs-"):  # roles for Kubeflow's own users
            continue
        obj = copy.deepcopy(original)
        if obj["kind"] == "ClusterRole":  # it writes a launcher's status to resume it
            obj["rules"].append(rule("batch", ["jobs/status"], ["update"]))
        elif obj["kind"] == "Deployment":
            _configure_mpi(obj["spec"]["template"]["spec"], cluster)
        objects.append(obj)
    return objects


def _configure_mpi(pod: dict[str, Any], cluster: Cluster) -> None:
    chart, (container,) = cluster.controllers.extras["mpi-operator"], pod["containers"]
    pod |= node_placement(cluster)
    container |= {"image": f"{chart.image}:{chart.version}", "resources": SMALL_CONTROLLER}
    if gang := _gang_scheduler(cluster):
        container["args"].append(f"--gang-scheduling={SCHEDULER_NAMES[gang]}")


def gpu_operator_values(worker: Worker) -> dict[str, Any]:
    values: dict[str, Any] = {"driver": {"enabled": worker.gpu_operator_driver}}
    shares = max((pool.shares for pool in worker.pools.values()), default=1)
    if shares > 1:
        slicing = {
            "failRequestsGreaterThanOne": True,
            "resources": [{"name": GPU_RESOURCE, "replicas": shares}],
        }
        text = yamlio.dump({"version": "v1", "sharing": {"timeSlicing": slicing}})
        # The plugin does not notice an edited ConfigMap, so each setting has a name of its own.
        config = {"create": True, "name": f"time-slicing-{shares}", "default": "any"}
        values["devicePlugin"] = {"config": {**config, "data": {"any": text}}}
    return values
