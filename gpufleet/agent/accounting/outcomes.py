"""Decides how an attempt ended. The worker often knows only that the manager stopped it.

Throughout, `created` is the time at which the attempt's copy was created.
"""

from gpufleet.agent.activity import Submission
from gpufleet.agent.observing.activity_parsers import VERDICTS
from gpufleet.agent.snapshot import Copy
from gpufleet.jobs.kueue_reasons import Reason
from gpufleet.ledger import Outcome, Record

# This is not an `Outcome`. It makes the record one of the type `lost-race`.
LOST_RACE = "lost-race"
_BY_ENDING = {
    Reason.PREEMPTED: Outcome.PREEMPTED,
    Reason.RUN_TIME_EXCEEDED: Outcome.TIMED_OUT,
    **dict.fromkeys(
        [
            Reason.PODS_READY_TIMEOUT,
            Reason.ADMISSION_CHECK,
            Reason.OUT_OF_SYNC,
            Reason.NODE_FAILURES,
        ],
        Outcome.INTERRUPTED,
    ),
}


def of_copy(record: Record, created: float, copy: Copy | None, job: Submission | None) -> str:
    """The outcome of an attempt whose copy has ended, or was deleted unseen."""
    if copy and copy.verdict in VERDICTS:
        return VERDICTS[copy.verdict]
    if copy and copy.ending in _BY_ENDING:
        return _BY_ENDING[copy.ending]
    if job is None:
        return Outcome.CANCELLED if copy else Outcome.UNKNOWN
    if _has_kept_quota(job, created) and job.worker not in (None, record.worker):
        return LOST_RACE
    if known := _known_to_manager(job, created):
        return known
    if copy is None:
        return Outcome.UNKNOWN
    return Outcome.INTERRUPTED if record.started or copy.ending else LOST_RACE


def while_unseen(created: float, job: Submission | None) -> str:
    """The outcome of an attempt on a worker that does not answer."""
    if job is None:
        return Outcome.UNKNOWN
    known = _known_to_manager(job, created)
    is_lost = known == Outcome.INTERRUPTED or not (known or _has_kept_quota(job, created))
    return Outcome.WORKER_LOST if is_lost else known or Outcome.RUNNING


def stopped_at(created: float, job: Submission | None) -> float:
    """When the manager evicted or deleted the job during the attempt, or 0."""
    if job is None:
        return 0
    return job.evicted_at if _was_evicted(job, created) else job.gone_at


def finished_at(created: float, job: Submission | None) -> float:
    return job.finished_at if job and _has_kept_quota(job, created) else 0


def _known_to_manager(job: Submission, created: float) -> str:
    if finished_at(created, job):
        return job.verdict
    if job.gone_at:
        return Outcome.CANCELLED
    return job.eviction if _was_evicted(job, created) else ""


def _was_evicted(job: Submission, created: float) -> bool:
    """A job may be evicted, get quota and have a new copy, all in one second."""
    is_tie = job.evicted_at == created and not _has_kept_quota(job, created)
    return job.evicted_at > created or is_tie


def _has_kept_quota(job: Submission, created: float) -> bool:
    """Whether the job has had its quota since the copy was made. Clocks may differ a little."""
    return 0 < job.reserved_at <= created + 1
