"""What a fleet costs per hour, idle and with every pool full, at list prices."""

from dataclasses import dataclass

from gpufleet.plan.model import Cluster, Plan, Worker

CLUSTER_FEE_USD = 0.10


@dataclass(frozen=True)
class Cost:
    """Disks, NAT, traffic and the controllers' pods on Autopilot are left out."""

    idle_usd: float = 0
    worst_case_usd: float = 0
    # Config paths of pools without a price, which the two sums lack.
    unpriced: tuple[str, ...] = ()

    def __add__(self, other: "Cost") -> "Cost":
        return Cost(
            self.idle_usd + other.idle_usd,
            self.worst_case_usd + other.worst_case_usd,
            self.unpriced + other.unpriced,
        )


def cluster_cost(cluster: Cluster) -> Cost:
    cost = Cost() if cluster.existing else Cost(CLUSTER_FEE_USD, CLUSTER_FEE_USD)
    is_worker = isinstance(cluster, Worker)
    path = f"workers.{cluster.name}" if is_worker else cluster.name
    pools = {f"{path}.systemPool": cluster.system_pool} if cluster.system_pool else {}
    if isinstance(cluster, Worker):
        pools |= {f"{path}.pools.{name}": pool for name, pool in cluster.pools.items()}
        pools |= {f"{path}.pathways": cluster.pathways_pool} if cluster.pathways_pool else {}
    for pool_path, pool in pools.items():
        if pool.hourly_usd is None:
            cost += Cost(unpriced=(pool_path,))
            continue
        # A reservation is billed whether or not it is used.
        idle_nodes = pool.max_nodes if pool.capacity == "reservation" else pool.min_nodes
        idle_nodes += pool.booked_nodes
        cost += Cost(idle_nodes * pool.hourly_usd, pool.max_nodes * pool.hourly_usd)
    return cost


def fleet_cost(plan: Plan) -> Cost:
    return sum(map(cluster_cost, plan.clusters.values()), Cost())
