"""A typed view of a Kueue Workload, on the manager or on a worker."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from gpufleet.jobs.failure import Failure
from gpufleet.jobs.kueue_reasons import Reason
from gpufleet.jobs.notes import Notes
from gpufleet.jobs.pods import PodSet
from gpufleet.kube import labels
from gpufleet.kube.times import parse_time


@dataclass(frozen=True)
class Condition:
    """A status condition. One that the object lacks reads as false, with empty fields."""

    is_true: bool = False
    reason: str = ""
    message: str = ""
    # In seconds since the epoch, as all times here.
    since: float = 0


def condition_of(obj: Mapping[str, Any], kind: str) -> Condition:
    for entry in (obj.get("status") or {}).get("conditions") or []:
        if entry["type"] == kind:
            said = entry.get("reason", ""), entry.get("message", "")
            since = parse_time(entry.get("lastTransitionTime"))
            return Condition(entry["status"] == "True", *said, since)
    return Condition()


@dataclass(frozen=True)
class Reference:
    """Names an object in the Workload's namespace."""

    api_version: str
    kind: str
    name: str


@dataclass(frozen=True)
class Workload:
    """`Workload()` stands for one that does not exist: it is false, and has no conditions."""

    manifest: Mapping[str, Any] = field(default_factory=dict)

    def __bool__(self) -> bool:
        return bool(self.manifest)

    @property
    def name(self) -> str:
        return str(self._part("metadata").get("name", ""))

    @property
    def team(self) -> str:
        return str(self._part("metadata").get("namespace", ""))

    @property
    def queue(self) -> str:
        return str(self._part("spec").get("queueName", ""))

    @property
    def owner(self) -> Reference | None:
        """Its job, if that is on the same cluster."""
        for owner in self._part("metadata").get("ownerReferences", []):
            return Reference(owner["apiVersion"], owner["kind"], owner["name"])
        return None

    @property
    def job_uid(self) -> str:
        return str(self._part("metadata").get("labels", {}).get(labels.JOB_UID, ""))

    @property
    def worker(self) -> str | None:
        """On the manager, the worker that has taken it."""
        return self._part("status").get("clusterName") or None

    @property
    def nominated_workers(self) -> tuple[str, ...]:
        """On the manager, the workers that it is offered to."""
        return tuple(self._part("status").get("nominatedClusterNames", []))

    @property
    def flavors(self) -> frozenset[str]:
        """The ResourceFlavors whose quota it holds."""
        assignments = self._part("status").get("admission", {}).get("podSetAssignments", [])
        return frozenset(name for pods in assignments for name in pods.get("flavors", {}).values())

    @property
    def pod_specs(self) -> list[dict[str, Any]]:
        return [pods["template"]["spec"] for pods in self._part("spec").get("podSets", [])]

    @property
    def pod_sets(self) -> list[PodSet]:
        return [
            PodSet(pods["name"], pods["name"], pods["count"], pods["template"])
            for pods in self._part("spec").get("podSets", [])
        ]

    @property
    def priority(self) -> int:
        return int(self._part("spec").get("priority", 0))

    @property
    def has_run(self) -> bool:
        """Whether an earlier attempt has ended, so that Cloud Logging may hold its output."""
        evictions = self._part("status").get("schedulingStats", {}).get("evictions")
        return bool(evictions or self.notes.judged)

    @property
    def active(self) -> bool:
        return bool(self._part("spec").get("active", True))

    @property
    def has_ended(self) -> bool:
        """It has finished or was deactivated, so Kueue will not start it again."""
        return self.finished.is_true or not self.active

    @property
    def quota_reserved(self) -> Condition:
        return self._condition("QuotaReserved")

    @property
    def admitted(self) -> Condition:
        return self._condition("Admitted")

    @property
    def preempted(self) -> Condition:
        return self._condition("Preempted")

    @property
    def evicted(self) -> Condition:
        return self._condition("Evicted")

    @property
    def eviction_reason(self) -> str:
        """Kueue writes `DeactivatedDueToX` when it deactivates a Workload for X. This returns X."""
        return self.evicted.reason.removeprefix("DeactivatedDueTo")

    @property
    def finished(self) -> Condition:
        return self._condition("Finished")

    @property
    def pods_ready(self) -> Condition:
        return self._condition("PodsReady")

    @property
    def deactivating(self) -> Condition:
        return self._condition("DeactivationTarget")

    @property
    def created(self) -> float:
        return parse_time(self._part("metadata").get("creationTimestamp"))

    @property
    def turn(self) -> tuple[int, float, str]:
        """A key that sorts Workloads into the order of Kueue's queue."""
        evicted = self.evicted
        lost_place = evicted.reason in (Reason.PODS_READY_TIMEOUT, Reason.ADMISSION_CHECK)
        since = evicted.since if evicted.is_true and lost_place else self.created
        # Times have whole seconds, and Kueue breaks a tie by the UID.
        return -self.priority, since, self._part("metadata").get("uid", "")

    @property
    def check_states(self) -> frozenset[str]:
        """The states of its admission checks, such as Pending, Ready and Retry."""
        return frozenset(
            check["state"] for check in self._part("status").get("admissionChecks", [])
        )

    @property
    def is_backing_off(self) -> bool:
        return "requeueAt" in self._part("status").get("requeueState", {})

    def evictions(self, reasons: Collection[str]) -> int:
        counts = self._part("status").get("schedulingStats", {}).get("evictions", [])
        return sum(entry["count"] for entry in counts if entry["reason"] in reasons)

    @property
    def remaining_run_seconds(self) -> int | None:
        """None for a job without a stated run time."""
        limit = self._part("spec").get("maximumExecutionTimeSeconds")
        spent = self._part("status").get("accumulatedPastExecutionTimeSeconds", 0)
        return limit and max(limit - spent, 1)

    @property
    def annotations(self) -> Mapping[str, str]:
        return self._part("metadata").get("annotations") or {}

    @cached_property
    def notes(self) -> Notes:
        return Notes.read(self.annotations.get(labels.NOTES))

    @property
    def failure(self) -> Failure | None:
        return Failure.read(self.annotations.get(labels.FAILURE))

    def _condition(self, kind: str) -> Condition:
        return condition_of(self.manifest, kind)

    def _part(self, name: str) -> Mapping[str, Any]:
        return self.manifest.get(name) or {}
