"""The GKE clusters of a fleet."""

from typing import ClassVar

import pulumi
import pulumi_gcp as gcp

from gpufleet.kubeconfig import google_kubeconfig
from gpufleet.plan import Cluster, Plan, Worker

from .cluster_args import cluster_args
from .handle import ClusterHandle, kubernetes_provider
from .network import Subnet
from .node_pool import GpuNodePool, node_pool

_AUTOPILOT_WORKER = "gpufleet:index:AutopilotWorker"
_STANDARD_WORKER = "gpufleet:index:StandardWorker"


class GkeCluster(pulumi.ComponentResource):
    """A cluster with its system pool, if it has one, and the handle to install into it."""

    _type_token: ClassVar[str]
    # A change of mode must replace the cluster, not create a second one of the same name.
    _other_mode: ClassVar[str | None] = None

    def __init__(
        self,
        name: str,
        plan: Plan,
        cluster: Cluster,
        subnet: Subnet,
        node_account: pulumi.Input[str],
        opts: pulumi.ResourceOptions | None = None,
    ) -> None:
        aliases = [pulumi.Alias(type_=self._other_mode)] if self._other_mode else []
        own = pulumi.ResourceOptions(aliases=aliases)
        super().__init__(self._type_token, name, None, pulumi.ResourceOptions.merge(opts, own))
        self.cluster = gcp.container.Cluster(
            name,
            **cluster_args(plan, cluster, subnet, node_account),
            opts=pulumi.ResourceOptions(
                parent=self,
                depends_on=opts.depends_on if opts else None,
                delete_before_replace=True,
                # GKE later reports another pool's settings here, which would replace the cluster.
                ignore_changes=["nodeConfig"],
            ),
        )
        ready = [self.cluster, *subnet.ready]
        if cluster.system_pool:
            pool_name = f"{name}/{cluster.system_pool.name}"
            ready.append(
                node_pool(
                    pool_name, plan, cluster, cluster.system_pool, self.cluster, node_account, self
                )
            )
        self.endpoint: pulumi.Output[str] = self.cluster.control_plane_endpoints_config.apply(
            lambda config: config.dns_endpoint_config.endpoint if config else ""
        )
        kubeconfig = self.endpoint.apply(lambda host: google_kubeconfig(cluster.gke_name, host))
        # The id alone would stay the same when a cluster is replaced under its old name.
        identifier = pulumi.Output.concat(self.cluster.id, f"/{cluster.mode}/{cluster.ranges.pods}")
        self.handle = ClusterHandle(
            provider=kubernetes_provider(name, kubeconfig, identifier, self),
            kubeconfig=kubeconfig,
            server=pulumi.Output.concat(
                "https://", self.cluster.private_cluster_config.private_endpoint
            ),
            encoded_ca=self.cluster.master_auth.cluster_ca_certificate,
            ready=ready,
            deleted_with=self.cluster,
        )
        self.pools: list[pulumi.Resource] = []
        if isinstance(cluster, Worker) and not cluster.autopilot:
            child = pulumi.ResourceOptions(parent=self)
            self.pools = [
                GpuNodePool(
                    f"{name}/{pool.name}", plan, cluster, pool, self.cluster, node_account, child
                )
                for pool in cluster.pools.values()
            ]
        self.register_outputs({"endpoint": self.endpoint})


class ManagerCluster(GkeCluster):
    _type_token = "gpufleet:index:ManagerCluster"


class AutopilotWorker(GkeCluster):
    _type_token, _other_mode = _AUTOPILOT_WORKER, _STANDARD_WORKER


class StandardWorker(GkeCluster):
    _type_token, _other_mode = _STANDARD_WORKER, _AUTOPILOT_WORKER
