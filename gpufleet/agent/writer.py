"""Carries out the agent's actions."""

import contextlib
import json
import time

from gpufleet.agent import actions
from gpufleet.agent.api.client import (
    APPLY,
    CONFLICT,
    KUEUE,
    MERGE,
    NOT_FOUND,
    ApiError,
    Client,
    Json,
)
from gpufleet.agent.markers import FENCE_SUFFIX, REMINDED_ANNOTATION, SPENT_LABEL_PREFIX
from gpufleet.agent.observing.observer import Observer
from gpufleet.agent.settings import Settings
from gpufleet.agent.snapshot import JobView
from gpufleet.jobs.kueue_reasons import Reason
from gpufleet.kube import labels
from gpufleet.kube.times import format_time


class Writer:
    def __init__(self, settings: Settings, manager: Client, observer: Observer) -> None:
        self._settings, self._manager, self._observer = settings, manager, observer

    def perform(self, action: actions.Action) -> str:
        """Carries out the action, and returns a line for the log."""
        match action:
            case actions.Offer(job, workers, run_duration):
                if run_duration:
                    current = self._annotate(job, {labels.RUN_DURATION: str(run_duration)})
                else:
                    current = self._get_if_unchanged(job)
                self._apply_status(job, current, nominatedClusterNames=list(workers))
                return f"Offered {job.title} to {', '.join(workers) or 'no worker'}"
            case actions.Note(job, notes, event):
                self._annotate(job, {labels.NOTES: notes.as_text()})
                if event:
                    self._create_event(job, "AttemptFailed", event)
                return f"Noted of {job.title}: {event or notes.as_text()}"
            case actions.Requeue(job, message, notes):
                current = self._annotate(job, {labels.NOTES: notes.as_text()})
                for check in current["status"]["admissionChecks"]:
                    check.update(
                        state="Retry", message=message, lastTransitionTime=format_time(time.time())
                    )
                self._apply_status(job, current)
                self._create_event(job, "Reclaimed", message)
                return f"Requeued {job.title}: {message}"
            case actions.BackOff(job):
                self._back_off(job)
                return f"{job.title} backs off until {format_time(_end_of_pause(job))}"
            case actions.Stop(job, notes):
                self._annotate(job, {labels.NOTES: notes.as_text()}, active=False)
                self._create_event(
                    job, "StoppedByAgent", f"It {notes.verdict}. `gpufleet release` tries again."
                )
                return f"{job.title} {notes.verdict}"
            case actions.Hold(job, notes):
                self._annotate(job, {labels.NOTES: notes.as_text()}, active=False)
                self._create_event(job, "Held", "`gpufleet release` lets it go on.", kind="Normal")
                return f"Held {job.title}"
            case actions.Release(job, notes):
                self._annotate(job, {labels.NOTES: notes.as_text()}, active=True)
                self._create_event(job, "Released", "It is back in its queue.", kind="Normal")
                return f"Released {job.title}"
            case actions.Remind(job):
                self._annotate(job, {REMINDED_ANNOTATION: str(int(time.time()))})
                return f"Reminded Kueue of {job.title}"
            case actions.ReportStopped(job):
                self._get_if_unchanged(job)
                path, status = self._owner(job)
                self._manager.call("PATCH", f"{path}/status", {"status": status}, MERGE)
                return f"Reported {job.title} as stopped"
            case actions.Discard(job, copy):
                self._discard(job, copy.worker, copy.uid)
                return f"Deleted the stale copy of {job.title} on {copy.worker}"
            case actions.Fence(worker, is_on):
                source = {
                    "kubeConfig": {
                        "location": labels.kubeconfig_secret(worker) + FENCE_SUFFIX * is_on
                    }
                }
                path, patch = f"{KUEUE}/multikueueclusters/{worker}", {"clusterSource": source}
                self._observer.links.accept(
                    self._manager.call("PATCH", path, {"spec": patch}, MERGE)
                )
                return f"{'Fenced' if is_on else 'Lifted the fence of'} {worker}"
            case actions.SetQueueClosed(team, queue, is_closed):
                metadata = {"labels": {SPENT_LABEL_PREFIX + queue: "true" if is_closed else None}}
                path = f"/api/v1/namespaces/{team}"
                written = self._manager.call("PATCH", path, {"metadata": metadata}, MERGE)
                if self._observer.closed_queues:
                    self._observer.closed_queues.accept(written)
                return f"{'Closed' if is_closed else 'Opened'} the queue {queue} of {team}"

    def _get_if_unchanged(self, job: JobView) -> Json:
        current = self._manager.get(_path(job))
        if current["metadata"]["resourceVersion"] != job.version:
            self._observer.jobs.accept(current)
            raise ApiError(CONFLICT, "it has changed meanwhile")
        return current

    def _annotate(self, job: JobView, annotations: dict[str, str], **spec: bool) -> Json:
        metadata = {"resourceVersion": job.version, "annotations": annotations}
        written = self._manager.call(
            "PATCH", _path(job), {"metadata": metadata, "spec": spec}, MERGE
        )
        self._observer.jobs.accept(written)
        return written

    def _back_off(self, job: JobView) -> None:
        """Writes the eviction itself. Given a delayed check, Kueue would wait before evicting."""
        current = self._get_if_unchanged(job)
        evicted = {
            "type": "Evicted",
            "status": "True",
            "reason": Reason.ADMISSION_CHECK,
            "message": f"It backs off, because {job.notes.message}.",
            "lastTransitionTime": format_time(time.time()),
        }
        others = [
            condition
            for condition in current["status"]["conditions"]
            if condition["type"] != "Evicted"
        ]
        self._apply_status(
            job,
            current,
            conditions=[*others, evicted],
            nominatedClusterNames=[],
            requeueState={"requeueAt": format_time(_end_of_pause(job))},
        )

    def _apply_status(self, job: JobView, current: Json, **changes: object) -> None:
        """Applies as Kueue's field manager, since Kueue cannot remove an offer that another owns.

        An apply drops every field of that manager that it leaves out, so the whole status is sent.
        """
        status = {**current["status"], **changes}
        body = {
            "apiVersion": current["apiVersion"],
            "kind": current["kind"],
            "metadata": {key: current["metadata"][key] for key in ("name", "resourceVersion")},
            "status": {k: v for k, v in status.items() if v != [] and k != "reclaimablePods"},
        }
        written = self._manager.call(
            "PATCH",
            f"{_path(job)}/status",
            body,
            APPLY,
            fieldManager="kueue-admission",
            force="true",
        )
        self._observer.jobs.accept(written)

    def _owner(self, job: JobView) -> tuple[str, Json]:
        """The path of the job itself, and the status that says that it has stopped."""
        if not job.owner or not (kind := self._settings.kinds.get(job.owner.kind)):
            raise ApiError(NOT_FOUND, "it belongs to no job of the fleet's kinds")
        path = f"/apis/{kind.api_version}/namespaces/{job.team}/{kind.plural}/{job.owner.name}"
        return path, json.loads(kind.stopped_status)

    def _discard(self, job: JobView, worker: str, uid: str) -> None:
        self._get_if_unchanged(job)
        client = self._observer.workers[worker].client
        # With the uid this fails, before anything is deleted, if a new copy has replaced the old
        # one.
        client.call("PATCH", _path(job), {"metadata": {"uid": uid, "finalizers": None}}, MERGE)
        for path in (self._owner(job)[0], _path(job)):
            try:
                client.call("DELETE", path, propagationPolicy="Background")
            except ApiError as error:
                if error.status != NOT_FOUND:
                    raise

    def _create_event(self, job: JobView, reason: str, message: str, kind: str = "Warning") -> None:
        if not (owner := job.owner):
            return
        about = {"apiVersion": owner.api_version, "kind": owner.kind, "name": owner.name}
        event = {
            "metadata": {"generateName": f"{owner.name}."[:200] + "agent-"},
            "involvedObject": {**about, "namespace": job.team, "uid": job.owner_uid},
            "source": {"component": labels.AGENT},
            "type": kind,
            "reason": reason,
            "message": message,
            "count": 1,
            **dict.fromkeys(["firstTimestamp", "lastTimestamp"], format_time(time.time())),
        }
        # An event may be lost, because the notes say the same and last longer.
        with contextlib.suppress(ApiError):
            self._manager.call("POST", f"/api/v1/namespaces/{job.team}/events", event)


def _path(job: JobView) -> str:
    return f"{KUEUE}/namespaces/{job.team}/workloads/{job.key[1]}"


def _end_of_pause(job: JobView) -> float:
    return max(job.notes.not_before, time.time())
