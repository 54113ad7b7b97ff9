"""Why a job is in its state, as far as its Workload on the manager tells."""

from collections import Counter
from collections.abc import Iterable

from gpufleet.jobs.causes import REMEDIES, Cause
from gpufleet.jobs.endings import failed
from gpufleet.jobs.kueue_reasons import Reason
from gpufleet.jobs.worker_causes import POOL_FULL, REWRITTEN
from gpufleet.jobs.workload import Workload
from gpufleet.plan import Plan

NOT_DISPATCHED = Cause("not-dispatched", "has quota, and the agent has not offered it to a worker")
_HOLDS = {
    hold.code: hold
    for hold in (
        POOL_FULL,
        Cause("team-limit", "waits because its team is at its limit, with DWS nodes counted whole"),
        Cause("reclaiming", "waits while borrowers give back what is guaranteed to its team"),
        Cause("worker-disconnected", "waits because no worker that could run it is connected"),
        Cause("worker-draining", "waits because every worker that could run it is draining"),
    )
}


def cause_outside_the_queue(workload: Workload) -> Cause | None:
    """The cause for a job that has ended, or is held, stopped or over budget. Otherwise None."""
    if (ending := workload.finished).is_true:
        if ending.reason == Reason.OUT_OF_SYNC:
            return REWRITTEN
        if ending.reason == Reason.SUCCEEDED:
            return Cause("succeeded", "has succeeded")
        return failed(workload.failure, ending.message)
    notes = workload.notes
    if notes.is_held:
        return Cause("held", "is held")
    if notes.hold == "budget":
        return Cause("budget", f"waits because its team's budget is spent ({notes.message})")
    if workload.active:
        return None
    if notes.is_stopped:
        return Cause("stopped", notes.verdict)
    said = workload.evicted.message or "deactivated"
    return Cause("deactivated", f"was stopped for good ({said})")


def cause_between_attempts(plan: Plan, workload: Workload) -> Cause | None:
    """The cause for a job that is about to enter its queue, or to return to it. Otherwise None."""
    if not workload:
        return Cause("not-seen", "has not been picked up by Kueue")
    notes = workload.notes
    if workload.is_backing_off and notes.failures and notes.cause in REMEDIES:
        attempt = f"attempt {notes.failures} of {plan.scheduling.max_attempts}"
        return Cause(notes.cause, f"backs off after {attempt} on {notes.worker}: {notes.message}")
    is_stopping = workload.quota_reserved.is_true and workload.evicted.is_true
    if is_stopping or workload.is_backing_off or "Retry" in workload.check_states:
        said = f" ({workload.evicted.message})" if workload.evicted.is_true else ""
        return Cause("requeued", f"is on its way back to the queue{said}")
    return None


def is_in_the_queue(plan: Plan, workload: Workload) -> bool:
    """Whether the job waits without having been offered to any worker."""
    if not workload or workload.has_ended or workload.worker or workload.nominated_workers:
        return False
    return plan.scheduling.paid_first or not workload.quota_reserved.is_true


def cause_in_the_queue(workload: Workload) -> Cause:
    if workload.quota_reserved.is_true:
        return _HOLDS.get(workload.notes.hold, NOT_DISPATCHED)
    preempted = "was preempted, and " if workload.preempted.is_true else ""
    return Cause("team-quota", f"{preempted}waits for its team's {workload.queue} quota")


def positions(plan: Plan, workloads: Iterable[Workload]) -> dict[tuple[str, str], int]:
    """Each waiting job's place, from 1, in its team's queue. The key is (team, Workload's name)."""
    waiting = (workload for workload in workloads if is_in_the_queue(plan, workload))
    counts: Counter[tuple[str, str]] = Counter()
    places = {}
    # Jobs that hold quota come before all that hold none.
    for workload in sorted(
        waiting, key=lambda workload: (not workload.quota_reserved.is_true, workload.turn)
    ):
        counts[workload.team, workload.queue] += 1
        places[workload.team, workload.name] = counts[workload.team, workload.queue]
    return places
