"""The plan: every decision and every sum about a fleet, made once and frozen."""

from gpufleet.plan.build import build_plan, plan_from_config
from gpufleet.plan.model import Cluster, Plan, Pool, Team, TeamQueue, Worker, WorkerQueue

__all__ = [
    "Cluster",
    "Plan",
    "Pool",
    "Team",
    "TeamQueue",
    "Worker",
    "WorkerQueue",
    "build_plan",
    "plan_from_config",
]
