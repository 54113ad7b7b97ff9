"""Node pools of Standard clusters."""

from __future__ import annotations

from typing import Any

import pulumi
import pulumi_gcp as gcp

from gpufleet import labels
from gpufleet.catalog import GPU_RESOURCE
from gpufleet.plan import Cluster, Plan, Pool

CLOUD_PLATFORM_SCOPE = "https://www.googleapis.com/auth/cloud-platform"
SHIELDED = {"enable_secure_boot": True, "enable_integrity_monitoring": True}


class GpuNodePool(pulumi.ComponentResource):
    """A pool that jobs run on, in any capacity mode."""

    def __init__(
        self,
        name: str,
        plan: Plan,
        cluster: Cluster,
        pool: Pool,
        gke_cluster: gcp.container.Cluster,
        node_account: pulumi.Input[str],
        opts: pulumi.ResourceOptions | None = None,
    ) -> None:
        super().__init__("gpufleet:index:GpuNodePool", name, None, opts)
        self.node_pool = node_pool(name, plan, cluster, pool, gke_cluster, node_account, self)
        self.register_outputs({})


def node_pool(
    name: str,
    plan: Plan,
    cluster: Cluster,
    pool: Pool,
    gke_cluster: gcp.container.Cluster,
    node_account: pulumi.Input[str],
    parent: pulumi.Resource,
) -> gcp.container.NodePool:
    is_system = pool is cluster.system_pool
    args: dict[str, Any] = {
        "project": plan.google.project,
        "name": pool.name,
        "cluster": gke_cluster.id,
        "location": cluster.region,
        # Per zone. The autoscaler does not grow a pool to its minimum by itself.
        "initial_node_count": 1 if is_system else pool.min_nodes // (len(pool.zones) or 3),
        "max_pods_per_node": pool.max_pods_per_node,
        "autoscaling": {
            "total_min_node_count": pool.min_nodes,
            "total_max_node_count": pool.max_nodes,
            "location_policy": "BALANCED" if is_system else "ANY",
        },
        # Repair would replace a DWS node that cannot be had again.
        "management": {"auto_repair": not pool.dws, "auto_upgrade": True},
        "node_config": {
            **_machine(pool),
            **_capacity(pool, is_system),
            "service_account": node_account,
            "oauth_scopes": [CLOUD_PLATFORM_SCOPE],
            "workload_metadata_config": {"mode": "GKE_METADATA"},
            "shielded_instance_config": SHIELDED,
            "resource_labels": {**plan.google.labels, labels.CLUSTER: cluster.name},
        },
    }
    if pool.zones:
        args["node_locations"] = list(pool.zones)
    if pool.queued:
        args["queued_provisioning"] = {"enabled": True}
    if pool.compact:
        args["placement_policy"] = {"type": "COMPACT"}
    # DWS pools get GKE's own strategy, which the provider cannot spell.
    if not pool.dws and (pool.compact or pool.reservation):
        args["upgrade_settings"] = {"max_surge": 0, "max_unavailable": 1}  # no room for a spare
    return gcp.container.NodePool(
        name,
        **args,
        opts=pulumi.ResourceOptions(
            parent=parent,
            delete_before_replace=True,
            deleted_with=gke_cluster,
            ignore_changes=["initialNodeCount"],  # a change would replace the pool
        ),
    )


def _machine(pool: Pool) -> dict[str, Any]:
    machine = pool.machine
    config: dict[str, Any] = {
        "machine_type": machine.name,
        "image_type": "COS_CONTAINERD",
        "disk_type": machine.boot_disk,
        "disk_size_gb": pool.disk_gb,
    }
    if machine.accelerator.resource == GPU_RESOURCE:
        config["gvnic"] = {"enabled": True}
        config["guest_accelerators"] = [
            {
                "type": machine.accelerator.gke_type,
                "count": machine.count,
                "gpu_driver_installation_config": {"gpu_driver_version": pool.driver.upper()},
            }
        ]
    if pool.local_ssds:  # GKE adds bundled ones anyway, and left undeclared they replace the pool
        config["ephemeral_storage_local_ssd_config"] = {"local_ssd_count": pool.local_ssds}
    return config


def _capacity(pool: Pool, is_system: bool) -> dict[str, Any]:
    config: dict[str, Any] = {
        "reservation_affinity": {"consume_reservation_type": "NO_RESERVATION"}
    }
    if pool.reservation:
        config["reservation_affinity"] = {
            "consume_reservation_type": "SPECIFIC_RESERVATION",
            "key": "compute.googleapis.com/reservation-name",
            "values": [pool.reservation],
        }
    if pool.dws:
        config["flex_start"] = True
    taints = [labels.CPU_POOL_TAINT] if pool.accelerator.is_cpu and not is_system else []
    if pool.capacity == "spot":
        config["spot"] = True
        taints.append(labels.SPOT)
    if taints:
        config["taints"] = [
            {"key": key, "value": "true", "effect": "NO_SCHEDULE"} for key in taints
        ]
    return config
