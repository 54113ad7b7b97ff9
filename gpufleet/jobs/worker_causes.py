"""Why a job that holds quota on the manager is in its state, as far as one worker tells."""

from collections.abc import Sequence

from gpufleet.jobs.causes import Cause
from gpufleet.jobs.endings import failed
from gpufleet.jobs.kueue_reasons import Reason
from gpufleet.jobs.live_job import LiveJob, OnWorker
from gpufleet.jobs.provisioning import ProvisioningRequest
from gpufleet.kube.client import Json, condition, is_true
from gpufleet.plan import Plan

POOL_FULL = Cause("pool-full", "waits because its pool is full")
REWRITTEN = Cause("rewritten", "cannot run because the worker rewrites its containers")
_EXPIRED = Cause("booking-expired", "lost its nodes, which went unused until their booking expired")
_REQUEST_CAUSES = {
    cause.code: cause
    for cause in (
        POOL_FULL,
        Cause("stock-out", "waits because Google is out of stock"),
        Cause("google-quota", "waits because the project's Google quota is used up"),
        Cause("pool-resting", "waits because GKE rests its pool after a failed request"),
    )
}


def cause_on_worker(plan: Plan, name: str, live_job: LiveJob, seen: OnWorker) -> Cause:
    copy = seen.workload
    if copy.finished.is_true and copy.finished.reason == Reason.OUT_OF_SYNC:
        return REWRITTEN
    if copy.finished.is_true:
        if copy.finished.reason == Reason.SUCCEEDED:
            return Cause("succeeded", "has succeeded")
        return failed(live_job.workload.failure, copy.finished.message)
    if copy.admitted.is_true and copy.active and not copy.evicted.is_true:
        return _cause_from_pods(seen.pods, seen.events)
    if condition(seen.local_queue, "Active").get("status") == "False":
        return Cause("worker-draining", "is kept out because the worker is draining")
    if seen.requests:
        return _cause_from_request(name, live_job, seen.requests[-1])
    if copy.evicted.is_true or not copy.active:
        return Cause("requeued", f"is being sent again ({copy.evicted.message or 'deactivated'})")
    if copy.quota_reserved.is_true:
        return Cause("waiting-for-nodes", "waits for its request for nodes to be made")
    if copy:
        return POOL_FULL
    is_selective = plan.scheduling.incremental or plan.scheduling.paid_first
    if is_selective and name not in (live_job.worker, *live_job.workload.nominated_workers):
        return Cause("not-offered", "has not been offered to the worker")
    return Cause("worker-disconnected", "has not arrived, so the manager may be cut off from it")


def _cause_from_request(worker: str, live_job: LiveJob, manifest: Json) -> Cause:
    request, notes = ProvisioningRequest.read(manifest), live_job.workload.notes
    if is_true(manifest, "BookingExpired"):
        return _EXPIRED
    if request.provisioned_at:
        return Cause("starting", "has its nodes, which are not ready yet")
    code, message = request.cause, request.message
    if code == "pool-resting" and notes.worker == worker and notes.cause == "google-quota":
        code = notes.cause  # the request that failed is gone, and the agent has noted why
    if not code:
        return Cause("waiting-for-nodes", "waits in Google's queue for nodes")
    return _REQUEST_CAUSES.get(code) or Cause("request-failed", f"is refused nodes ({message})")


def _cause_from_pods(pods: list[Json], events: Sequence[Json]) -> Cause:
    for pod in pods:
        states = [c.get("state", {}) for c in pod["status"].get("containerStatuses", [])]
        reasons = [state["waiting"].get("reason") for state in states if "waiting" in state]
        if pod["status"]["phase"] == "Pending" or reasons:
            said = condition(pod, "PodScheduled").get("message") or next(iter(reasons), "starting")
            return Cause("pods-pending", f"has a pod that does not run ({said.rstrip('.')})")
    if any(pod["status"]["phase"] == "Running" for pod in pods):
        return Cause("running", "is running")
    warnings = [f" ({event['message']})" for event in events if event.get("type") == "Warning"]
    return Cause(
        "pods-pending", f"has its place, and none of its pods runs{''.join(warnings[-1:])}"
    )
