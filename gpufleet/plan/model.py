"""What a plan holds. Mappings are sorted by name, so the order of the config never matters."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

from gpufleet.catalog import Accelerator, Capacity, Machine
from gpufleet.frameworks import Framework
from gpufleet.quantity import GIB

MANAGER = "manager"
SYSTEM_POOL = "system"


@dataclass(frozen=True)
class PlanWarning:
    code: str
    path: str
    message: str


@dataclass(frozen=True)
class Ranges:
    nodes: str
    pods: str


@dataclass(frozen=True)
class Pool:
    name: str
    machine: Machine
    capacity: Capacity
    min_nodes: int
    max_nodes: int
    max_pods_per_node: int
    disk_gb: int
    hourly_usd: float | None
    # Empty: wherever the cluster is.
    zones: tuple[str, ...] = ()
    # As Compute Engine writes it: NAME, with projects/... before it or a block after it.
    reservation: str | None = None
    compact: bool = False
    driver: str = "latest"
    local_ssds: int = 0
    # The pool's part of its worker's limits, in vCPUs and bytes.
    cpu_cap: int | None = None
    memory_cap: int | None = None

    @property
    def accelerator(self) -> Accelerator:
        return self.machine.accelerator

    @property
    def total(self) -> int:
        return self.cpu_quota if self.accelerator.is_cpu else self.max_nodes * self.machine.count

    @property
    def cpu_quota(self) -> int:
        return self.max_nodes * self.machine.vcpus if self.cpu_cap is None else self.cpu_cap

    @property
    def memory_quota(self) -> int:
        full = self.max_nodes * self.machine.memory_gb * GIB
        return full if self.memory_cap is None else self.memory_cap

    @property
    def queued(self) -> bool:
        return self.capacity == "queued"

    @property
    def dws(self) -> bool:
        return self.capacity in ("queued", "flex-start")

    @property
    def kept_full(self) -> bool:
        return self.min_nodes == self.max_nodes


@dataclass(frozen=True)
class WorkerQueue:
    accelerator: Accelerator
    # In the order in which Kueue tries them.
    pools: tuple[Pool, ...]
    topology_aware: bool

    @property
    def total(self) -> int:
        return sum(pool.total for pool in self.pools)


@dataclass(frozen=True)
class Chart:
    location: str
    version: str
    image: str


@dataclass(frozen=True)
class Controllers:
    kueue: Chart
    jobset: Chart
    replicas: int
    memory_mib: int
    # Taint keys that they tolerate.
    tolerations: tuple[str, ...]

    @property
    def charts(self) -> Mapping[str, Chart]:
        return {"kueue": self.kueue, "jobset": self.jobset}


@dataclass(frozen=True)
class Cluster:
    name: str
    gke_name: str
    region: str
    autopilot: bool
    index: int
    ranges: Ranges
    system_pool: Pool | None
    controllers: Controllers

    @property
    def mode(self) -> str:
        return "autopilot" if self.autopilot else "standard"


@dataclass(frozen=True)
class Worker(Cluster):
    draining: bool
    credentials_version: int
    queues: Mapping[str, WorkerQueue]

    @cached_property
    def pools(self) -> Mapping[str, Pool]:
        pools = (pool for queue in self.queues.values() for pool in queue.pools)
        return {pool.name: pool for pool in sorted(pools, key=lambda pool: pool.name)}


@dataclass(frozen=True)
class Reach:
    """What the pools behind a queue can do, whatever the quota."""

    # In dispatch order.
    workers: tuple[str, ...]
    total: int
    largest_pool: int
    largest_topology_pool: int
    largest_node: int
    regions: tuple[str, ...]
    autopilot_regions: tuple[str, ...]
    # The one capacity mode of all its pools, if they agree.
    only_capacity: Capacity | None


@dataclass(frozen=True)
class TeamQueue:
    team: str
    accelerator: Accelerator
    guaranteed: int
    limit: int
    reach: Reach
    weight: float
    reclaim: bool
    max_run_seconds: int | None
    priorities: tuple[str, ...]

    @property
    def name(self) -> str:
        """Of its ClusterQueue, its check and its MultiKueueConfig on the manager."""
        return f"{self.team}-{self.accelerator.name}"

    @property
    def ceiling(self) -> int:
        """The limit, or what the team's workers hold if that is less."""
        return min(self.limit, self.reach.total)

    @property
    def largest_job(self) -> int:
        return min(self.limit, self.reach.largest_pool)


@dataclass(frozen=True)
class Team:
    name: str
    queues: Mapping[str, TeamQueue]
    members: tuple[str, ...]

    @cached_property
    def workers(self) -> frozenset[str]:
        return frozenset(name for queue in self.queues.values() for name in queue.reach.workers)


@dataclass(frozen=True)
class Cohort:
    accelerator: Accelerator
    total: int
    guaranteed: int
    topology_aware: bool

    @property
    def unpromised(self) -> int:
        return self.total - self.guaranteed


@dataclass(frozen=True)
class Scheduling:
    incremental: bool
    fair_sharing: bool
    pods_ready_seconds: int
    worker_lost_seconds: int
    priorities: Mapping[str, int]


@dataclass(frozen=True)
class Exclusion:
    name: str
    start: str
    end: str
    scope: str


@dataclass(frozen=True)
class Maintenance:
    start: str
    end: str
    recurrence: str
    exclusions: tuple[Exclusion, ...]


@dataclass(frozen=True)
class Google:
    """Settings shared by all Google resources, in the API's spelling."""

    project: str
    apis: tuple[str, ...]
    node_account: str
    node_roles: tuple[str, ...]
    deletion_protection: bool
    release_channel: str
    maintenance: Maintenance
    security_group: str | None
    labels: Mapping[str, str]

    @property
    def workload_pool(self) -> str:
        domain, _, project = self.project.rpartition(":")
        return ".".join(filter(None, [project, domain, "svc.id.goog"]))


@dataclass(frozen=True)
class Plan:
    name: str
    google: Google
    manager: Cluster
    workers: Mapping[str, Worker]
    teams: Mapping[str, Team]
    cohorts: Mapping[str, Cohort]
    scheduling: Scheduling
    frameworks: tuple[Framework, ...]
    warnings: tuple[PlanWarning, ...]

    @property
    def clusters(self) -> Mapping[str, Cluster]:
        return {MANAGER: self.manager, **self.workers}

    @property
    def members(self) -> tuple[str, ...]:
        return tuple(sorted({member for team in self.teams.values() for member in team.members}))
