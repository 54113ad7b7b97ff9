"""The manager, the workers and their pools."""

from typing import Annotated, Literal

from pydantic import Field

from gpufleet.catalog import Capacity
from gpufleet.spec.base import AnyCase, Count, Model, Positive, Quantity, Word

Mode = Literal["autopilot", "standard"]


class ReservationSpec(Model):
    name: str = Field(description="The Compute Engine reservation.")
    project: str | None = Field(None, description="The project that owns a shared reservation.")
    block: str | None = Field(None, description="One block of the reservation.")


class PoolSpec(Model):
    machine: Word = Field(description="Machine type, such as `a3-highgpu-8g` or `n2-standard-64`.")
    capacity: Annotated[Capacity, AnyCase] = Field(
        description="How nodes are obtained. `queued` is DWS queued provisioning."
    )
    max_nodes: Positive = Field(description="The ceiling, over all zones together.")
    min_nodes: Count | None = Field(
        None, description="Nodes kept while idle: all of a reservation, otherwise none."
    )
    zones: list[Word] | None = Field(
        None, min_length=1, description="By default, the region's zones that offer the machine."
    )
    reservation: ReservationSpec | None = Field(
        None, description="Required with `capacity: reservation`."
    )
    compact: bool = Field(False, description="Compact placement; needs a single zone.")
    driver: Annotated[Literal["latest", "default"], AnyCase] = Field(
        "latest", description="The GPU driver that GKE installs."
    )
    disk_gb: Positive = Field(200, ge=50, le=65536, description="Boot disk size.")
    local_ssd: bool = Field(
        False, description="Attach the machine's optional local SSDs. Bundled ones always are."
    )


class SystemPoolSpec(Model):
    machine: Word | None = Field(
        None, description="By default `e2-standard-4` on the manager, `e2-standard-8` on workers."
    )
    min_nodes: Positive | None = Field(None, description="By default one per controller replica.")
    max_nodes: Positive = Field(6, description="The ceiling, over all zones together.")
    disk_gb: Positive | None = Field(
        None, ge=20, le=65536, description="Boot disk: 30 on the manager, 50 on workers."
    )


class LimitsSpec(Model):
    cpu: Quantity | None = Field(None, description="Most vCPUs that jobs may request together.")
    memory: Quantity | None = Field(None, description="Most memory, likewise.")


class ClusterSpec(Model):
    region: Word = Field(description="Google Cloud region. Changing it replaces the cluster.")
    mode: Annotated[Mode, AnyCase] = Field(
        "autopilot", description="GKE mode. Changing it replaces the cluster."
    )
    system_pool: SystemPoolSpec | None = Field(
        None, description="Standard only: the nodes for controllers and for launcher pods."
    )
    kueue_version: str | None = Field(
        None, description="Overrides `kueue.version`, to upgrade one cluster first."
    )


class WorkerSpec(ClusterSpec):
    index: Count | None = Field(
        None,
        description="Required, unique and permanent: it picks the cluster's address ranges.",
    )
    state: Annotated[Literal["active", "draining"], AnyCase] = Field(
        "active", description="A draining worker finishes its jobs and takes no new ones."
    )
    credentials_version: Positive = Field(
        1, description="Raise it to rotate the token that the manager uses."
    )
    topology_aware: bool | None = Field(
        None, description="Place pods by network topology. On by default on Standard."
    )
    pools: dict[str, PoolSpec] = Field({}, max_length=60, description="Pools by name.")
    ladder: list[str] = Field(
        [],
        description="Pools to try first, in order. The rest follow by capacity: reservation, "
        "queued, flex-start, spot, on-demand.",
    )
    limits: LimitsSpec | None = Field(
        None, description="Caps that the worker's pools share in proportion to their size."
    )
