"""Job kinds. One entry yields Kueue's integration, the operator, RBAC and the front door."""

from gpufleet.frameworks.base import Framework
from gpufleet.frameworks.batch import JOB, JOBSET
from gpufleet.frameworks.mpi import MPI
from gpufleet.frameworks.trainer import TRAINER

ALWAYS_ON = (JOB, JOBSET)
FRAMEWORKS = {framework.name: framework for framework in (*ALWAYS_ON, MPI, TRAINER)}

__all__ = ["ALWAYS_ON", "FRAMEWORKS", "JOB", "JOBSET", "MPI", "TRAINER", "Framework"]
