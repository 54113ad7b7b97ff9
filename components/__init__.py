"""Pulumi components that turn a plan into resources."""

from .access import MultiKueue, WorkerAccess
from .clusters import AutopilotWorker, ManagerCluster, StandardWorker
from .config import plan_from_stack
from .controllers import JobSet, Kueue
from .fleet import Fleet
from .handle import ClusterHandle
from .network import Network
from .node_pool import GpuNodePool
from .project import Project
from .queues import FrontDoor, Queues

__all__ = [
    "AutopilotWorker",
    "ClusterHandle",
    "Fleet",
    "FrontDoor",
    "GpuNodePool",
    "JobSet",
    "Kueue",
    "ManagerCluster",
    "MultiKueue",
    "Network",
    "Project",
    "Queues",
    "StandardWorker",
    "WorkerAccess",
    "plan_from_stack",
]
