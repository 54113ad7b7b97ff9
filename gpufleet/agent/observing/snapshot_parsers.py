"""Turns Kubernetes manifests into the parts of a `Snapshot`. The watches keep nothing else."""

import json
import time
from dataclasses import replace
from typing import NamedTuple
from weakref import WeakValueDictionary

from gpufleet.agent.markers import FENCE_SUFFIX, REMINDED_ANNOTATION, SPENT_LABEL_PREFIX
from gpufleet.agent.snapshot import Copy, JobView, Key, Link, Shape
from gpufleet.catalog import GPU_RESOURCE, TPU_RESOURCE
from gpufleet.jobs.kueue_reasons import Reason
from gpufleet.jobs.pods import Json, PodSet, dig
from gpufleet.jobs.provisioning import ProvisioningRequest
from gpufleet.jobs.workload import Workload, condition_of
from gpufleet.kube import labels
from gpufleet.kube.times import parse_time
from gpufleet.plan.flavors import pool_of_flavor

_ORIGIN_LABEL = "kueue.x-k8s.io/multikueue-origin"
_BLAMELESS_EVICTIONS = (
    Reason.PREEMPTED,
    Reason.DEACTIVATED,
    Reason.CLUSTER_QUEUE_STOPPED,
    Reason.LOCAL_QUEUE_STOPPED,
)
_OWNER_LENGTH = 320
_PLACING_FIELDS = ("nodeSelector", "affinity", "tolerations", "resources", "overhead")

_shapes: WeakValueDictionary[str, Shape] = WeakValueDictionary()


class WaitingPod(NamedTuple):
    """A pod that asks for accelerators and has no node yet. `key` names its Workload."""

    key: Key
    created: float


class JobMetadata(NamedTuple):
    """The annotation and the labels that members set on the job itself, and not on its Workload."""

    owner: str
    is_on_hold: bool
    release: str


class NodeRequest(NamedTuple):
    """A ProvisioningRequest."""

    key: Key
    request: ProvisioningRequest
    # The name of its DWS order, which is a label on the order's nodes.
    name: str


def read_job_metadata(manifest: Json) -> JobMetadata:
    own_labels = manifest["metadata"].get("labels", {})
    owner = dig(manifest, "metadata", "annotations", labels.OWNER, default="")
    return JobMetadata(
        owner[:_OWNER_LENGTH],
        own_labels.get(labels.HOLD) == "true",
        own_labels.get(labels.RELEASE, ""),
    )


def read_node_request(manifest: Json) -> NodeRequest:
    metadata = manifest["metadata"]
    name = dig(manifest, "status", "provisioningClassDetails", "ResizeRequestName", default="")
    return NodeRequest(
        (metadata["namespace"], metadata["name"]), ProvisioningRequest.read(manifest), name
    )


def read_closed_queues(namespace: Json) -> tuple[str, frozenset[str]]:
    own_labels = namespace["metadata"].get("labels", {})
    closed = frozenset(
        label.removeprefix(SPENT_LABEL_PREFIX)
        for label in own_labels
        if label.startswith(SPENT_LABEL_PREFIX)
    )
    return namespace["metadata"]["name"], closed


def read_job(manifest: Json) -> JobView | None:
    workload, metadata = Workload(manifest), manifest["metadata"]
    if workload.finished.is_true or "deletionTimestamp" in metadata:
        return None
    reserved_at, admitted_at, evicted_at = (
        condition.since if condition.is_true else 0
        for condition in (workload.quota_reserved, workload.admitted, workload.evicted)
    )
    states_duration = labels.RUN_DURATION in workload.annotations
    reminded = workload.annotations.get(REMINDED_ANNOTATION, "")
    return JobView(
        key=(workload.team, workload.name),
        queue=workload.queue,
        shape=read_shape(manifest),
        turn=workload.turn,
        version=metadata["resourceVersion"],
        owner=workload.owner,
        owner_uid=next((owner["uid"] for owner in metadata.get("ownerReferences", [])), ""),
        is_active=workload.active,
        is_deactivating=workload.deactivating.is_true,
        reserved_at=reserved_at,
        admitted_at=admitted_at,
        evicted_at=evicted_at,
        check=next(iter(workload.check_states), ""),
        worker=workload.worker,
        offers=workload.nominated_workers,
        run_seconds=None if states_duration else workload.remaining_run_seconds,
        blameless_evictions=workload.evictions(_BLAMELESS_EVICTIONS),
        reminded_at=int(reminded) if reminded.isdecimal() else 0,
        notes=workload.notes,
    )


def read_copy(worker: str, manifest: Json, before: Copy | None) -> Copy:
    workload, metadata = Workload(manifest), manifest["metadata"]
    ready, ending = workload.pods_ready, _ending(workload)
    copy = Copy(
        key=(workload.team, workload.name),
        uid=metadata["uid"],
        worker=worker,
        queue=workload.queue,
        shape=read_shape(manifest),
        created=workload.created,
        pools=_pools(manifest),
        has_quota=workload.quota_reserved.is_true,
        is_dispatched=_ORIGIN_LABEL in metadata.get("labels", {}),
        admitted_at=workload.admitted.since if workload.admitted.is_true else 0,
        is_ready=ready.is_true,
        broken_at=ready.since if ready.reason == Reason.WAIT_FOR_RECOVERY else 0,
        is_finished=workload.finished.is_true,
        finished_at=workload.finished.since if workload.finished.is_true else 0,
        verdict=workload.finished.reason if workload.finished.is_true else "",
        ending=ending,
        ended_at=time.time() if ending else 0,
    )
    # Kueue soon erases where an ended copy ran and why it ended, so the earlier view is kept.
    if before and (before.ending or ending):
        ended = before if before.ending else replace(before, ending=ending, ended_at=time.time())
        return replace(ended, has_quota=copy.has_quota, is_finished=copy.is_finished)
    return copy


def _ending(workload: Workload) -> str:
    """Kueue's reason for ending a copy early. It is empty while the copy goes on."""
    if workload.finished.is_true:
        return Reason.OUT_OF_SYNC if workload.finished.reason == Reason.OUT_OF_SYNC else ""
    if workload.evicted.is_true:
        return workload.eviction_reason
    if workload.deactivating.is_true:
        return workload.deactivating.reason
    return Reason.ADMISSION_CHECK if "Rejected" in workload.check_states else ""


def _pools(manifest: Json) -> dict[str, tuple[str, int]]:
    done = {
        pods["name"]: pods["count"]
        for pods in dig(manifest, "status", "reclaimablePods", default=[])
    }
    return {
        pods["name"]: (pool_of_flavor(flavor), pods.get("count", 0) - done.get(pods["name"], 0))
        for pods in dig(manifest, "status", "admission", "podSetAssignments", default=[])
        for flavor in pods.get("flavors", {}).values()
    }


def read_shape(manifest: Json) -> Shape:
    parts = [
        (pods["name"], pods["count"], _placing_part(pods["template"]))
        for pods in manifest["spec"]["podSets"]
    ]
    text = json.dumps(parts, sort_keys=True)
    if (shape := _shapes.get(text)) is None:
        pod_sets = (PodSet(name, name, count, template) for name, count, template in parts)
        shape = _shapes[text] = Shape(tuple(pod_sets))
    return shape


def _placing_part(template: Json) -> Json:
    """The fields of a pod template that decide where its pods fit."""
    spec = template.get("spec", {})
    kept = {key: spec[key] for key in _PLACING_FIELDS if key in spec}
    for key in ("containers", "initContainers"):
        kept[key] = [
            {name: container[name] for name in ("resources", "restartPolicy") if name in container}
            for container in spec.get(key, [])
        ]
    kept["volumes"] = [
        {"ephemeral": {}} for volume in spec.get("volumes", []) if "ephemeral" in volume
    ]
    annotations = dig(template, "metadata", "annotations", default={})
    topology = {k: v for k, v in annotations.items() if k.startswith("kueue.x-k8s.io/podset-")}
    return {"metadata": {"annotations": topology}, "spec": kept}


def read_waiting_pod(manifest: Json) -> WaitingPod | None:
    metadata, pod = manifest["metadata"], PodSet("", "", 1, manifest)
    workload = pod.annotations.get(labels.WORKLOAD)
    if not workload or "nodeName" in pod.spec:
        return None
    # Only the CPU pool's toleration tells a pod of the queue `cpu` from a launcher.
    on_cpu_pool = any(
        toleration.get("key") == labels.CPU_POOL_TAINT for toleration in pod.tolerations
    )
    if not (on_cpu_pool or pod.takes(GPU_RESOURCE) or pod.takes(TPU_RESOURCE)):
        return None
    return WaitingPod((metadata["namespace"], workload), parse_time(metadata["creationTimestamp"]))


def read_link(manifest: Json) -> tuple[str, Link]:
    active = condition_of(manifest, "Active")
    secret = dig(manifest, "spec", "clusterSource", "kubeConfig", "location", default="")
    return manifest["metadata"]["name"], Link(
        active.is_true, active.since, secret.endswith(FENCE_SUFFIX)
    )
