"""Turns Kubernetes manifests into the parts of an `Activity`."""

import time
from collections.abc import Mapping

from gpufleet.agent.activity import Node, Pod, Submission
from gpufleet.agent.observing import pod_failures
from gpufleet.agent.observing.snapshot_parsers import read_shape
from gpufleet.catalog import GPU_RESOURCE, TPU_RESOURCE
from gpufleet.jobs.kueue_reasons import Reason
from gpufleet.jobs.pods import Json, PodSet, dig
from gpufleet.jobs.workload import Workload, condition_of
from gpufleet.kube import labels
from gpufleet.kube.times import parse_time
from gpufleet.ledger import Outcome
from gpufleet.plan.flavors import pool_of_node
from gpufleet.plan.model import Choice, Pool, Worker

# Kueue puts this label on every pod that it admits.
POD_SET_LABEL = "kueue.x-k8s.io/podset"
# The ledger's outcome, by Kueue's reason for finishing a Workload.
VERDICTS = {Reason.SUCCEEDED: Outcome.SUCCEEDED, Reason.FAILED: Outcome.FAILED}
_MACHINE, _GPU_COUNT = "node.kubernetes.io/instance-type", "cloud.google.com/gke-accelerator-count"


def read_submission(manifest: Json, before: Submission | None) -> Submission:
    workload, metadata = Workload(manifest), manifest["metadata"]
    reserved_at, admitted_at, evicted_at, finished_at = (
        condition.since if condition.is_true else 0
        for condition in (
            workload.quota_reserved,
            workload.admitted,
            workload.evicted,
            workload.finished,
        )
    )
    # Kueue erases an eviction as soon as the job has quota again, so the earlier view is kept.
    if before and evicted_at in (0, before.evicted_at):
        eviction, evicted_at = before.eviction, before.evicted_at
    else:
        eviction = _eviction(workload) if evicted_at else ""
    is_deleted = (
        "deletionTimestamp" in metadata or workload.finished.reason == Reason.OWNER_NOT_FOUND
    )
    verdict = VERDICTS.get(workload.finished.reason, Outcome.UNKNOWN)
    has_finished = finished_at and (workload.finished.reason in VERDICTS or not is_deleted)
    job: Json = next(iter(metadata.get("ownerReferences", [])), {})
    return Submission(
        key=(workload.team, workload.name),
        uid=metadata["uid"],
        queue=workload.queue,
        shape=read_shape(manifest),
        created=workload.created,
        kind=job.get("kind", ""),
        name=job.get("name", ""),
        job_uid=job.get("uid", ""),
        priority=dig(manifest, "spec", "priorityClassRef", "name", default=""),
        is_active=workload.active,
        is_stopped=workload.notes.is_stopped,
        reserved_at=reserved_at,
        admitted_at=admitted_at,
        has_run_before=bool(dig(manifest, "status", "accumulatedPastExecutionTimeSeconds")),
        worker=workload.worker,
        eviction=eviction,
        evicted_at=evicted_at,
        verdict=verdict if has_finished else "",
        finished_at=finished_at if has_finished else 0,
        gone_at=(parse_time(metadata.get("deletionTimestamp")) or finished_at) if is_deleted else 0,
        failure=workload.failure,
    )


def _eviction(workload: Workload) -> str:
    reason, notes = workload.eviction_reason, workload.notes
    if reason == Reason.PREEMPTED or notes.is_reclaimed:
        return Outcome.PREEMPTED
    if reason == Reason.RUN_TIME_EXCEEDED:
        return Outcome.TIMED_OUT
    is_deactivated = reason == Reason.DEACTIVATED and not notes.is_stopped
    return Outcome.HELD if is_deactivated else Outcome.INTERRUPTED


def read_pod(worker: str, manifest: Json, before: Pod | None) -> Pod | None:
    metadata, status = manifest["metadata"], manifest.get("status", {})
    workload = metadata.get("annotations", {}).get(labels.WORKLOAD)
    if not workload or "nodeName" not in manifest["spec"]:
        return None
    if not (pod := before):
        created = parse_time(metadata["creationTimestamp"])
        scheduled = condition_of(manifest, "PodScheduled")
        bound_at = min(
            filter(None, [scheduled.since, parse_time(status.get("startTime"))]), default=0
        )
        requests = PodSet("", "", 1, manifest).requests
        amounts = {
            resource: float(requests.get(resource, 0))
            for resource in (GPU_RESOURCE, TPU_RESOURCE, "cpu")
        }
        key = (metadata["namespace"], workload)
        pod = Pod(key, created, manifest["spec"]["nodeName"], amounts, bound_at or created)
    if not pod.ended_at and status.get("phase") in ("Succeeded", "Failed"):
        ends = (parse_time(end.get("finishedAt")) for _, end in pod_failures.terminations(manifest))
        pod = pod._replace(ended_at=max(ends, default=0) or int(time.time()))
    if not pod.failure and (failure := pod_failures.failure_of_pod(worker, manifest)):
        pod = pod._replace(failure=failure, reported=int(metadata["resourceVersion"]))
    return pod


def read_node(worker: Worker, manifest: Json) -> Node | None:
    metadata = manifest["metadata"]
    own_labels: Mapping[str, str] = metadata.get("labels", {})
    order = own_labels.get(labels.PROVISIONING_REQUEST, "")
    pool = pool_of_node(worker, worker.pools.values(), own_labels, is_queued=bool(order))
    if pool is None:
        return None
    count = own_labels.get(_GPU_COUNT) or dig(manifest, "status", "capacity", GPU_RESOURCE)
    choice = _choice(pool, own_labels.get(_MACHINE, ""), str(count))
    size, created = choice.machine.count, parse_time(metadata["creationTimestamp"])
    usd = choice.hourly_usd and choice.hourly_usd / size
    return Node(metadata["name"], pool.name, size, usd, created, order if pool.queued else "")


def _choice(pool: Pool, machine: str, gpus: str) -> Choice:
    """Finds a node's machine and price. An N1 machine has one name for any number of GPUs."""
    named = [choice for choice in pool.choices if choice.machine.name == machine]
    exact = (choice for choice in named if str(choice.machine.count) == gpus)
    return next(exact, named[0] if named else Choice(pool.machine, pool.hourly_usd))
