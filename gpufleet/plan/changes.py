"""What going from one plan to another destroys or disturbs."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from ipaddress import IPv4Network
from typing import Literal

from gpufleet import labels
from gpufleet.catalog import GPU_RESOURCE
from gpufleet.plan.model import Cluster, Plan, Pool, Worker

Action = Literal["replace", "delete"]
Kind = Literal["cluster", "pool", "namespace"]


@dataclass(frozen=True, order=True)
class Loss:
    """One resource that Pulumi replaces or deletes."""

    kind: Kind
    # As in the config: `iowa`, `iowa/h100` for a pool, `iowa/research` for a namespace.
    path: str
    action: Action


@dataclass(frozen=True)
class Destruction:
    """One destructive edit, with everything that it takes along."""

    subject: str
    action: Action
    cause: str
    effect: str
    losses: tuple[Loss, ...]


def pool_fixed_values(pool: Pool) -> dict[str, object]:
    """What GKE cannot change in a node pool: a change of any of these replaces it.

    So does a replacement of its cluster. An Autopilot pool is no node pool, and is never replaced.
    """
    machine = pool.machine
    has_gpus = machine.accelerator.resource == GPU_RESOURCE
    return {
        "capacity": pool.capacity,
        "reservation": pool.reservation,
        "compact": pool.compact,
        "GPUs per node": f"{machine.count} x {machine.accelerator.gke_type}" if has_gpus else None,
        "driver": pool.driver if has_gpus else None,
        "local SSDs": pool.local_ssds,
        "pods per node": pool.max_pods_per_node,
    }


def cluster_fixed_values(plan: Plan, cluster: Cluster) -> dict[str, object]:
    """What GKE cannot change in a cluster: a change of any of these replaces it."""
    return {
        "project": plan.google.project,
        "name": cluster.gke_name,
        "region": cluster.region,
        "mode": cluster.mode,
        "address ranges": f"{cluster.ranges.nodes} and {cluster.ranges.pods}",
    }


def node_pools(cluster: Cluster) -> dict[str, Pool]:
    """The pools that exist as Google resources."""
    pools = {cluster.system_pool.name: cluster.system_pool} if cluster.system_pool else {}
    if isinstance(cluster, Worker) and not cluster.autopilot:
        pools |= cluster.pools
    return pools


def destructions(before: Plan, after: Plan) -> list[Destruction]:
    """Clusters first, then pools, then teams. Each resource appears once."""
    lost = {
        name: destruction
        for name, cluster in before.clusters.items()
        if (destruction := _cluster_destruction(before, after, cluster))
    }
    kept = [name for name in before.clusters if name not in lost]
    return [
        *lost.values(),
        *(d for name in kept for d in _pools(before.clusters[name], after.clusters[name])),
        *(
            Destruction(
                f"Team {team}",
                "delete",
                "removed from the config",
                "Its namespace goes on every cluster, with its jobs, Secrets and volume claims.",
                tuple(Loss("namespace", f"{name}/{team}", "delete") for name in kept),
            )
            for team in before.teams
            if team not in after.teams
        ),
    ]


def obstacles(before: Plan, after: Plan) -> list[str]:
    """Why Google would refuse the update halfway, although a preview passes."""
    found = []
    if before.google.deletion_protection and any(
        _cluster_destruction(before, after, cluster) for cluster in before.clusters.values()
    ):
        found.append(
            "Deletion protection is on, so the update fails at the cluster, perhaps after deleting "
            "what is in it. Deploy gpufleet:deletionProtection: false on its own first."
        )
    if (before.name, before.google.project) == (after.name, after.google.project):
        old_ranges = {name: _ranges(cluster) for name, cluster in before.clusters.items()}
        for name, cluster in after.clusters.items():
            ranges = _ranges(cluster)
            if ranges == old_ranges.get(name):
                continue
            found += [
                f"{name} takes addresses that {other} still has when the update starts, and "
                "Google refuses subnets that overlap. Use a free index, or two updates."
                for other, taken in old_ranges.items()
                if other != name and any(a.overlaps(b) for a in ranges for b in taken)
            ]
    return found


def disturbances(before: Plan, after: Plan) -> list[str]:
    """Edits that replace nothing, and can still stop or strand jobs."""
    found: list[str] = []
    for name, old in before.clusters.items():
        if not _cluster_destruction(before, after, old):
            found += _cluster_disturbances(old, after.clusters[name])
    for name in sorted(before.teams.keys() & after.teams.keys()):
        for accelerator, queue in before.teams[name].queues.items():
            new = after.teams[name].queues.get(accelerator)
            if new is None:
                found.append(f"{name} loses its {accelerator} queue. Jobs in it never start.")
            elif left := [
                worker
                for worker in queue.reach.workers
                if worker not in new.reach.workers and worker in after.workers
            ]:
                found.append(
                    f"{name} can no longer use {accelerator} on {', '.join(left)}. "
                    "Its jobs there are stopped and queued again."
                )
    return found


def _cluster_destruction(before: Plan, after: Plan, old: Cluster) -> Destruction | None:
    # The fleet's name is part of every Pulumi name, so a new one leaves nothing to replace.
    new = after.clusters.get(old.name) if before.name == after.name else None
    if before.name != after.name:
        cause = f"gpufleet:name {before.name} → {after.name}"
    elif new is None:
        drained = isinstance(old, Worker) and old.draining
        cause = "removed after draining" if drained else "removed without draining"
    else:
        cause = _differences(cluster_fixed_values(before, old), cluster_fixed_values(after, new))
        if not cause:
            return None
        if old.index != new.index:
            cause = f"index {old.index} → {new.index}, {cause}"

    def fate(returns: bool) -> Action:
        return "replace" if new and returns else "delete"

    controllers = (labels.KUEUE_NAMESPACE, labels.JOBSET_NAMESPACE)
    new_pools = node_pools(new) if new else {}
    losses = (
        Loss("cluster", old.name, fate(True)),
        *(Loss("pool", f"{old.name}/{p}", fate(p in new_pools)) for p in node_pools(old)),
        *(Loss("namespace", f"{old.name}/{n}", fate(True)) for n in controllers),
        *(Loss("namespace", f"{old.name}/{t}", fate(t in after.teams)) for t in before.teams),
    )
    return Destruction(f"Cluster {old.name}", fate(True), cause, _cluster_effect(old), losses)


def _cluster_effect(cluster: Cluster) -> str:
    if not isinstance(cluster, Worker):
        return "Every job of the fleet, running or waiting, is lost."
    held = ", ".join(f"{queue.total} {name}" for name, queue in cluster.queues.items())
    effect = f"All its pools ({held or 'none'}) and namespaces go with it."
    if cluster.draining:
        return f"{effect} Check with gpufleet status that its last job has ended."
    return f"{effect} Jobs running there are killed: deploy state: draining first."


def _pools(old: Cluster, new: Cluster) -> Iterator[Destruction]:
    new_pools = node_pools(new)
    for name, pool in node_pools(old).items():
        action: Action = "delete"
        cause = "removed from the config"
        if name in new_pools:
            action = "replace"
            cause = _differences(pool_fixed_values(pool), pool_fixed_values(new_pools[name]))
        if cause:
            path = f"{old.name}/{name}"
            effect = f"Jobs on its nodes (up to {pool.total} {pool.accelerator.name}) are killed."
            yield Destruction(f"Pool {path}", action, cause, effect, (Loss("pool", path, action),))


def _cluster_disturbances(old: Cluster, new: Cluster) -> Iterator[str]:
    new_pools = node_pools(new)
    for name, pool in node_pools(old).items():
        successor = new_pools.get(name)
        if successor is None or pool_fixed_values(pool) != pool_fixed_values(successor):
            continue
        if cause := _differences(_node_values(pool), _node_values(successor)):
            yield f"GKE recreates the nodes of {old.name}/{name} ({cause})."
        if successor.zones and (left := sorted(set(pool.zones) - set(successor.zones))):
            yield f"GKE deletes the nodes of {old.name}/{name} in {', '.join(left)}."
    if isinstance(old, Worker) and isinstance(new, Worker):
        if old.draining != new.draining:
            state = "starts draining: it takes no new" if new.draining else "again takes"
            yield f"{old.name} {state} jobs."
        if old.autopilot:
            for name in sorted(old.pools.keys() - new.pools.keys()):
                yield f"{old.name}/{name} takes no more jobs. Autopilot has no node pool to delete."


def _node_values(pool: Pool) -> dict[str, object]:
    return {"machine": pool.machine.name, "diskGb": pool.disk_gb}


def _ranges(cluster: Cluster) -> tuple[IPv4Network, IPv4Network]:
    return IPv4Network(cluster.ranges.nodes), IPv4Network(cluster.ranges.pods)


def _differences(old: Mapping[str, object], new: Mapping[str, object]) -> str:
    def spell(value: object) -> str:
        return str(value).lower() if value is None or isinstance(value, bool) else str(value)

    return ", ".join(
        f"{key} {spell(value)} → {spell(new[key])}"
        for key, value in old.items()
        if value != new[key]
    )
