"""Counts what is bought for each job, backs off between attempts, and stops a job that fails.

It counts copies on the workers, because the manager never learns of most of them. The purchases of
one round are judged together, when the last of its copies has ended.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from gpufleet.agent.actions import BackOff, JobAction, Note, Release, Stop
from gpufleet.agent.allocation import Allocation, Allocator
from gpufleet.agent.settings import Settings
from gpufleet.agent.snapshot import Copy, JobView, Snapshot
from gpufleet.jobs.kueue_reasons import Reason
from gpufleet.jobs.notes import Notes
from gpufleet.kube.times import HOUR, MINUTE

# A job whose pods ran for this long has made progress.
PROGRESS_SECONDS = 600
# Each note makes Kueue read every worker, so a job that ends within this time gets none.
_NOTE_AFTER_SECONDS = 5
_FIRST_BACK_OFF_SECONDS, _LONGEST_BACK_OFF_SECONDS = MINUTE, HOUR
_REMEMBERED_COPIES = 24
_BLAMELESS_ENDINGS = (
    Reason.EVICTED_ON_MANAGER,
    Reason.PREEMPTED,
    Reason.NODE_FAILURES,
    Reason.CLUSTER_QUEUE_STOPPED,
    Reason.LOCAL_QUEUE_STOPPED,
    Reason.RUN_TIME_EXCEEDED,
)


class _Judgement(NamedTuple):
    """What the breaker makes of one round of attempts."""

    is_failure: bool
    cause: str = ""
    message: str = ""
    worker: str = ""
    made_progress: bool = False


def judge(
    settings: Settings, allocator: Allocator, snapshot: Snapshot, job: JobView
) -> JobAction | None:
    """The breaker's next action on the job, if one is due."""
    notes = job.notes
    if notes.is_stopped:
        if job.is_active or snapshot.releases.get(job.owner_uid) == str(notes.stops):
            fresh = Notes(judged=notes.judged, evictions=job.blameless_evictions, stops=notes.stops)
            return Note(job, replace(fresh, is_held=True)) if notes.is_held else Release(job, fresh)
        return None
    copies = [copy for copy in snapshot.copies_of(job) if copy.uid not in notes.judged]
    bought = [copy for copy in copies if copy.got_nodes_at]
    attempts = {**notes.open, **{copy.uid: copy.worker for copy in bought}}
    if any(_is_still_running(snapshot, job, uid, worker) for uid, worker in attempts.items()):
        is_due = any(snapshot.now - copy.got_nodes_at >= _NOTE_AFTER_SECONDS for copy in bought)
        if attempts == notes.open or not is_due:
            return None
        evictions = notes.evictions if notes.open else job.blameless_evictions
        return Note(job, replace(notes, open=attempts, evictions=evictions))
    if attempts:
        judgement = _judge_ended(settings, snapshot, job, bought, list(attempts.values()))
        return _apply(settings, snapshot, job, list(attempts), judgement, len(attempts))
    return _judge_waiting(settings, allocator, snapshot, job, copies) if job.wants_nodes else None


def _is_still_running(snapshot: Snapshot, job: JobView, uid: str, worker: str) -> bool:
    if not snapshot.answers(worker):
        return worker in (job.worker, *job.offers)
    return any(copy.uid == uid and copy.is_live for copy in snapshot.copies_of(job))


def _judge_ended(
    settings: Settings,
    snapshot: Snapshot,
    job: JobView,
    bought: Sequence[Copy],
    workers: Sequence[str],
) -> _Judgement:
    # This is the copy that ran. Any others lost the race to it.
    last = max(
        bought,
        key=lambda copy: (bool(copy.admitted_at), copy.ended_at or copy.gone_at),
        default=None,
    )
    progress = last is not None and _ran_seconds(last) >= PROGRESS_SECONDS
    notes = job.notes
    was_displaced = notes.is_reclaimed or job.blameless_evictions > notes.evictions
    if (
        was_displaced
        or not job.is_active
        or not all(map(snapshot.answers, [last.worker] if last else workers))
    ):
        return _Judgement(False, made_progress=progress)
    if last is None:
        return _Judgement(True, "interrupted", "it ended while the agent was down", workers[0])
    was_withdrawn = not (last.admitted_at or last.ending)
    if was_withdrawn or last.ending in _BLAMELESS_ENDINGS:
        return _Judgement(False, made_progress=progress)
    if last.ending == Reason.PODS_READY_TIMEOUT and _had_no_stock(settings, last):
        return _Judgement(False, "stock-out", "its nodes did not come", last.worker, progress)
    cause, message = _failure_cause(last)
    # Progress excuses only these causes. A job that outlasts its DWS nodes makes progress every
    # time, and still never ends.
    progress = progress and cause in ("pods-not-ready", "interrupted") and not last.is_finished
    return _Judgement(not progress, cause, message, last.worker, progress)


def _had_no_stock(settings: Settings, copy: Copy) -> bool:
    pools = settings.workers[copy.worker].pools
    used = (pools[name] for name, _ in copy.pools.values() if name in pools)
    return copy.lacked_nodes and any(pool.may_lack_nodes for pool in used)


def _failure_cause(copy: Copy) -> tuple[str, str]:
    if copy.ending == Reason.OUT_OF_SYNC:
        return "rewritten", "the worker rewrites its containers"
    if copy.ending == Reason.PODS_READY_TIMEOUT:
        return "pods-not-ready", "its pods were not all ready within kueue.podsReadyTimeout"
    if copy.ending == Reason.ADMISSION_CHECK and copy.admitted_at:
        return "nodes-expired", "DWS took its nodes back before it had ended"
    if copy.ending == Reason.ADMISSION_CHECK:
        return "booking-expired", "its nodes were not ready before their booking expired"
    if copy.is_finished:
        return "interrupted", "it was deleted on the worker before the manager saw it end"
    return "interrupted", "it was deleted on the worker"


def _ran_seconds(copy: Copy) -> float:
    until = (copy.ended_at or copy.gone_at) if copy.is_ready else copy.broken_at
    return until - copy.admitted_at if until and copy.admitted_at else 0


def _apply(
    settings: Settings,
    snapshot: Snapshot,
    job: JobView,
    uids: list[str],
    judgement: _Judgement,
    purchases: int,
) -> JobAction:
    """Writes the judgement into the notes, and backs the job off or stops it after a failure."""
    before = job.notes
    notes = replace(
        before,
        open={},
        is_reclaimed=False,
        hold="",
        judged=(*before.judged, *uids)[-_REMEMBERED_COPIES:],
        evictions=job.blameless_evictions,
        failures=0
        if judgement.made_progress
        else before.failures + purchases * judgement.is_failure,
        cause=judgement.cause,
        message=judgement.message,
        worker=judgement.worker,
    )
    if not judgement.is_failure:
        return Note(job, notes)
    if notes.failures >= settings.max_attempts:
        return _stop(job, notes)
    first = min(_FIRST_BACK_OFF_SECONDS, settings.pods_ready_seconds // 2)
    pause = min(first * 2 ** (notes.failures - 1), _LONGEST_BACK_OFF_SECONDS)
    event = (
        f"Attempt {notes.failures} of {settings.max_attempts} failed on {judgement.worker}: "
        f"{judgement.message}. The next is in {pause} seconds."
    )
    return Note(job, replace(notes, not_before=math.ceil(snapshot.now) + pause), event)


def _stop(job: JobView, notes: Notes) -> Stop:
    return Stop(job, replace(notes, is_stopped=True, stops=notes.stops + 1, not_before=0))


def _judge_waiting(
    settings: Settings,
    allocator: Allocator,
    snapshot: Snapshot,
    job: JobView,
    copies: Sequence[Copy],
) -> JobAction | None:
    """Judges a job that has quota and no nodes yet."""
    notes = job.notes
    if not job.awaits_worker:
        return None
    if notes.not_before > snapshot.now + 1:
        return BackOff(job)
    if reason := _why_it_cannot_run(settings, allocator, job):
        return _stop(job, replace(notes, cause="cannot-run", message=reason, worker=""))
    copies = [copy for copy in copies if copy.created >= job.reserved_at - 1]
    failed = [copy for copy in copies if copy.request.has_failed]
    refused = [copy for copy in failed if copy.request.blames_the_job]
    refusing = {copy.worker for copy in copies if copy.request.blames_the_job}
    if refused and all(
        copy.worker in refusing for copy in copies if copy.is_live and copy.has_quota
    ):
        last = refused[-1]
        judgement = _Judgement(
            True, "request-failed", f"Google said: {_googles_message(last)}", last.worker
        )
        return _apply(settings, snapshot, job, [copy.uid for copy in refused], judgement, 1)
    # A failed request is deleted at once, and the next one says only that its pool backs off or is
    # full. So the notes keep the cause of the first.
    informative = [
        copy for copy in failed if copy.request.cause not in ("pool-resting", "pool-full")
    ]
    if informative and (last := informative[-1]).request.cause != notes.cause:
        cause, message = last.request.cause, _googles_message(last)
        return Note(job, replace(notes, cause=cause, message=message, worker=last.worker))
    return None


def _googles_message(copy: Copy) -> str:
    return copy.request.message[:300].rstrip(".") or copy.request.reason


def _why_it_cannot_run(settings: Settings, allocator: Allocator, job: JobView) -> str:
    """Why no worker could ever run the job. It is empty if one could."""
    if not (quota := settings.quota(job.team, job.queue)):
        return ""
    reasons = []
    for worker in settings.routes[quota.route]:
        if isinstance(answer := allocator.planned(job, worker), Allocation):
            return ""
        reasons.append(f"on {worker} {answer.message}")
    return "; ".join(reasons[:3])
