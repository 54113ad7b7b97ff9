"""Values for the Kueue and JobSet charts, and Kueue's own configuration."""

from fractions import Fraction
from typing import Any

from gpufleet import labels, yamlio
from gpufleet.catalog import GPU_RESOURCE, TPU_RESOURCE
from gpufleet.objects.teams import TEAM_NAMESPACES
from gpufleet.plan import Cluster, Plan, Worker
from gpufleet.plan.model import Chart
from gpufleet.quantity import MIB, format_bytes, format_count

_ONE_GIB = {"cpu": "250m", "memory": "1Gi"}
SMALL_CONTROLLER = {"requests": _ONE_GIB, "limits": {"memory": _ONE_GIB["memory"]}}


def kueue_values(plan: Plan, cluster: Cluster) -> dict[str, Any]:
    controller = _placement(cluster)
    controller["manager"] = {
        "image": _image(cluster.controllers.kueue),
        "resources": _resources(cluster),
    }
    controller["topologySpreadConstraints"] = [
        {
            "maxSkew": 1,
            "topologyKey": labels.HOSTNAME,
            "whenUnsatisfiable": "ScheduleAnyway",
            "labelSelector": {"matchLabels": {"app.kubernetes.io/name": "kueue"}},
        }
    ]
    return {
        "controllerManager": controller,
        "managerConfig": {"controllerManagerConfigYaml": yamlio.dump(kueue_config(plan, cluster))},
    }


def jobset_values(cluster: Cluster) -> dict[str, Any]:
    apart = {
        "topologyKey": labels.HOSTNAME,
        "labelSelector": {"matchLabels": {"app.kubernetes.io/name": "jobset"}},
    }
    preference = [{"weight": 100, "podAffinityTerm": apart}]
    return {
        "image": _image(cluster.controllers.jobset),
        "controller": {
            **_placement(cluster),
            "resources": _resources(cluster),
            "affinity": {
                "podAntiAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": preference}
            },
        },
    }


def kueue_config(plan: Plan, cluster: Cluster) -> dict[str, Any]:
    """Replaces the chart's whole default, so it restates ports and concurrency."""
    scheduling, on_worker = plan.scheduling, isinstance(cluster, Worker)
    # The worker sees the pods and evicts first; the manager's longer clock is a backstop.
    pods_ready_seconds = scheduling.pods_ready_seconds * (1 if on_worker else 2)
    config: dict[str, Any] = {
        "apiVersion": "config.kueue.x-k8s.io/v1beta2",
        "kind": "Configuration",
        "health": {"healthProbeBindAddress": ":8081"},
        "metrics": {"bindAddress": ":8443"},
        "webhook": {"port": 9443},
        "leaderElection": {"leaderElect": True},
        "clientConnection": {"qps": 300, "burst": 500},
        "controller": {
            "groupKindConcurrency": {
                "Workload.kueue.x-k8s.io": 10,
                "LocalQueue.kueue.x-k8s.io": 5,
                "ClusterQueue.kueue.x-k8s.io": 5,
                "Pod": 5,
                **{f"{kind.kind}.{kind.group}": 5 for kind in plan.frameworks},
            }
        },
        "integrations": {"frameworks": [kind.integration for kind in plan.frameworks]},
        "managedJobsNamespaceSelector": TEAM_NAMESPACES,
        "manageJobsWithoutQueueName": True,
        "waitForPodsReady": {"timeout": f"{pods_ready_seconds}s"},
        "resources": {"excludeResourcePrefixes": list(labels.UNCOUNTED_PREFIXES)},
    }
    if on_worker:
        return config
    config["resources"]["transformations"] = [
        {"input": resource, "strategy": "Retain", "outputs": {labels.QUOTA_RESOURCE: "1"}}
        for resource in (GPU_RESOURCE, TPU_RESOURCE)
    ]
    dispatcher = "incremental" if scheduling.incremental else "all-at-once"
    config["multiKueue"] = {
        "dispatcherName": f"{labels.MULTIKUEUE}-dispatcher-{dispatcher}",
        "workerLostTimeout": f"{scheduling.worker_lost_seconds}s",
    }
    if scheduling.incremental:
        config["multiKueue"]["incrementalDispatcherConfig"] = {"stepSize": 1}
    if scheduling.fair_sharing:
        # The gentler strategy alone: a preemption must leave the victim's share no lower.
        config["fairSharing"] = {"preemptionStrategies": ["LessThanOrEqualToFinalShare"]}
    return config


def _image(chart: Chart) -> dict[str, str]:
    return {"repository": chart.image, "tag": f"v{chart.version}", "pullPolicy": "IfNotPresent"}


def _resources(cluster: Cluster) -> dict[str, Any]:
    memory_mib = cluster.controllers.memory_mib
    memory = format_bytes(memory_mib * MIB)
    # Autopilot wants quarters of a vCPU, and at most 6.5 GiB for each whole one.
    quarters = -(-memory_mib // 1536)
    cpu = format_count(Fraction(quarters, 4))
    cpu_limit = cpu if cluster.autopilot or quarters > 8 else "2"
    return {
        "requests": {"cpu": cpu, "memory": memory},
        "limits": {"cpu": cpu_limit, "memory": memory},
    }


def _placement(cluster: Cluster) -> dict[str, Any]:
    controllers = cluster.controllers
    return {
        **node_placement(cluster),
        "replicas": controllers.replicas,
        # With a single replica, a budget would block every node upgrade.
        "podDisruptionBudget": {"enabled": controllers.replicas > 1, "minAvailable": 1},
    }


def node_placement(cluster: Cluster) -> dict[str, Any]:
    controllers = cluster.controllers
    placement: dict[str, Any] = {}
    if controllers.tolerations:
        placement["tolerations"] = [
            {"key": key, "operator": "Exists"} for key in controllers.tolerations
        ]
    if cluster.system_pool:
        placement["nodeSelector"] = {labels.NODE_POOL: cluster.system_pool.name}
    return placement
