"""Says, offline, whether a job can ever run on a fleet, and where."""

from gpufleet.check.files import read_jobs
from gpufleet.check.report import Report, check_job

__all__ = ["Report", "check_job", "read_jobs"]
