"""The one thing that code needs in order to install into a cluster."""

from collections.abc import Sequence
from dataclasses import dataclass

import pulumi
import pulumi_kubernetes as k8s


@dataclass(frozen=True)
class ClusterHandle:
    provider: k8s.Provider
    # How Pulumi reaches the cluster.
    kubeconfig: pulumi.Input[str]
    # How the manager's pods reach it.
    server: pulumi.Input[str]
    encoded_ca: pulumi.Input[str]
    # Changes when the cluster is another one.
    identifier: pulumi.Input[str] = ""
    # What must exist before a pod can start.
    ready: Sequence[pulumi.Resource] = ()
    # The cluster, if the stack owns it: what is inside then needs no deleting of its own.
    deleted_with: pulumi.Resource | None = None

    def options(
        self, parent: pulumi.Resource, depends_on: Sequence[pulumi.Resource] = ()
    ) -> pulumi.ResourceOptions:
        return pulumi.ResourceOptions(
            parent=parent,
            provider=self.provider,
            depends_on=list(depends_on),
            deleted_with=self.deleted_with,
        )


def kubernetes_provider(
    name: str, kubeconfig: pulumi.Input[str], identifier: pulumi.Input[str], parent: pulumi.Resource
) -> k8s.Provider:
    return k8s.Provider(
        name,
        kubeconfig=kubeconfig,
        # Without it, a changed endpoint or CA would replace everything in the cluster.
        cluster_identifier=identifier,
        # Kueue drops a worker while its Secret is missing, so Secrets change in place.
        enable_secret_mutable=True,
        enable_config_map_mutable=True,
        opts=pulumi.ResourceOptions(parent=parent),
    )
