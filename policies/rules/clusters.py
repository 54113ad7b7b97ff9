"""Safety rules for clusters."""

import ipaddress
from collections.abc import Iterator

from .limits import Limits
from .node_pools import check_node_pools
from .resource import CLUSTER, FLEET, NODE_POOL, Values
from .rule import Finding, findings_for, rule
from .stack import Stack

_WIDEST_PUBLIC_PREFIX = 16
_UNPROTECTED = (
    "deletion protection is off. Set deletionProtection to true; to delete the cluster on "
    "purpose, add an exception."
)


@rule("private-control-plane", "No control plane is open to the world.", (CLUSTER,))
def private_control_plane(stack: Stack, _: Limits) -> Iterator[Finding]:
    for cluster in stack.resources(CLUSTER):
        yield from findings_for(cluster.name, _openings(cluster.inputs))


@rule("workload-identity", "Pods cannot act as their node's account.", (CLUSTER, NODE_POOL))
def workload_identity(stack: Stack, _: Limits) -> Iterator[Finding]:
    for cluster in stack.resources(CLUSTER):
        yield from findings_for(cluster.name, _identity_off(cluster.inputs))
    yield from check_node_pools(stack, _node_account_exposed)


@rule("deletion-protection", "Clusters are protected against deletion.", (FLEET, CLUSTER))
def deletion_protection(stack: Stack, limits: Limits) -> Iterator[Finding]:
    if not limits.deletion_protection.required:
        return
    for fleet in stack.fleets.values():
        if not fleet.plan["deletionProtection"]:
            created = (name for name, c in fleet.clusters.items() if not c.get("existing"))
            yield from (Finding(name, _UNPROTECTED) for name in created)
    for cluster in stack.resources(CLUSTER):
        yield from findings_for(cluster.name, _unprotected(cluster.inputs))


def _openings(cluster: Values) -> Iterator[str]:
    dns = cluster.at("controlPlaneEndpointsConfig.dnsEndpointConfig")
    for key in ("enableK8sTokensViaDns", "enableK8sCertsViaDns"):
        if dns.get("allowExternalTraffic") and dns.get(key):
            yield f"{key} lets callers from anywhere past IAM. Set it to false."
    if not cluster.get("controlPlaneEndpointsConfig.ipEndpointsConfig.enabled", True):
        return
    authorized = cluster.at("masterAuthorizedNetworksConfig")
    if not cluster.get("privateClusterConfig.enablePrivateEndpoint"):
        if authorized.value is None:
            yield (
                "its public address is open to every network. Set "
                "privateClusterConfig.enablePrivateEndpoint, or list the callers in "
                "masterAuthorizedNetworksConfig."
            )
        elif authorized.get("gcpPublicCidrsAccessEnabled"):
            yield "gcpPublicCidrsAccessEnabled admits every Google Cloud customer. Set it to false."
    for entry in authorized.each("cidrBlocks"):
        if not _is_narrow(block := entry.get("cidrBlock", "")):
            yield (
                f"it admits {block}, and the limit for public ranges is /{_WIDEST_PUBLIC_PREFIX}. "
                "List the callers' own ranges, or use the DNS endpoint."
            )


def _is_narrow(block: str) -> bool:
    try:
        network = ipaddress.ip_network(block, strict=False)
    except ValueError:
        return False
    # `is_private` looks only at a range's two ends, and so accepts 0.0.0.0/0.
    internal = network.prefixlen >= 4 and not network.network_address.is_global
    internal = internal and not network.broadcast_address.is_global
    return internal or network.prefixlen >= _WIDEST_PUBLIC_PREFIX


def _identity_off(cluster: Values) -> Iterator[str]:
    if not (cluster.get("enableAutopilot") or cluster.get("workloadIdentityConfig.workloadPool")):
        yield (
            "Workload Identity is off. Set workloadIdentityConfig.workloadPool to "
            "PROJECT.svc.id.goog."
        )


def _node_account_exposed(pool: Values) -> Iterator[str]:
    path = "nodeConfig.workloadMetadataConfig.mode"
    if pool.get(path) == "GCE_METADATA":
        yield f"GCE_METADATA gives every pod the node's account. Set {path} to GKE_METADATA."


def _unprotected(cluster: Values) -> Iterator[str]:
    if not cluster.get("deletionProtection", True):
        yield _UNPROTECTED
