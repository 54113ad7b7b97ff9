"""One VPC, a subnet per cluster, and NAT in each region."""

from collections.abc import Sequence
from dataclasses import dataclass

import pulumi
import pulumi_gcp as gcp

from gpufleet.plan import Cluster, Plan

_POD_RANGE = "pods"
# Kueue's and JobSet's webhooks, and Kueue's visibility API.
_CONTROLLER_PORTS = ["9443", "8082"]


@dataclass(frozen=True)
class Subnet:
    network: pulumi.Input[str]
    id: pulumi.Input[str]
    pod_range: str
    # What nodes need in order to pull images and serve webhooks.
    ready: Sequence[pulumi.Resource] = ()


class Network(pulumi.ComponentResource):
    def __init__(self, name: str, plan: Plan, opts: pulumi.ResourceOptions | None = None) -> None:
        super().__init__("gpufleet:index:Network", name, None, opts)
        self._prefix, self._plan = name, plan
        # Names are fixed, so a replacement cannot stand beside the original.
        self._child = pulumi.ResourceOptions(
            parent=self, depends_on=opts.depends_on if opts else None, delete_before_replace=True
        )
        self._vpc = gcp.compute.Network(
            name,
            project=plan.google.project,
            name=plan.name,
            auto_create_subnetworks=False,
            routing_mode="GLOBAL",
            opts=self._child,
        )
        clusters = plan.clusters.values()
        nats = {region: self._nat(region) for region in sorted({c.region for c in clusters})}
        self.subnets = {c.name: self._subnet(c, nats[c.region]) for c in clusters}
        self.register_outputs({"network": self._vpc.id})

    def _nat(self, region: str) -> gcp.compute.RouterNat:
        name, google_name = f"{self._prefix}/{region}", f"{self._plan.name}-{region}"
        router = gcp.compute.Router(
            name,
            project=self._plan.google.project,
            name=google_name,
            region=region,
            network=self._vpc.id,
            opts=self._child,
        )
        return gcp.compute.RouterNat(
            name,
            project=self._plan.google.project,
            name=google_name,
            region=region,
            router=router.name,
            nat_ip_allocate_option="AUTO_ONLY",
            source_subnetwork_ip_ranges_to_nat="ALL_SUBNETWORKS_ALL_IP_RANGES",
            # The fixed default of 64 ports per node starves parallel downloads.
            enable_dynamic_port_allocation=True,
            enable_endpoint_independent_mapping=False,
            opts=self._child,
        )

    def _subnet(self, cluster: Cluster, nat: pulumi.Resource) -> Subnet:
        name, ranges = f"{self._prefix}/{cluster.name}", cluster.ranges
        subnet = gcp.compute.Subnetwork(
            name,
            project=self._plan.google.project,
            name=cluster.gke_name,
            region=cluster.region,
            network=self._vpc.id,
            ip_cidr_range=ranges.nodes,
            secondary_ip_ranges=[{"range_name": _POD_RANGE, "ip_cidr_range": ranges.pods}],
            private_ip_google_access=True,
            opts=self._child,
        )
        # The control plane has its address in the node range.
        webhooks = gcp.compute.Firewall(
            name,
            project=self._plan.google.project,
            name=f"{cluster.gke_name}-webhooks",
            network=self._vpc.id,
            direction="INGRESS",
            source_ranges=[ranges.nodes],
            destination_ranges=[ranges.pods],
            allows=[{"protocol": "tcp", "ports": _CONTROLLER_PORTS}],
            opts=self._child,
        )
        return Subnet(self._vpc.id, subnet.id, _POD_RANGE, [nat, webhooks])
