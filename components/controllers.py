"""JobSet and Kueue on one cluster."""

from collections.abc import Sequence

import pulumi

from gpufleet import labels
from gpufleet.objects.base import KUEUE_API, Manifest, manifest
from gpufleet.objects.helm_values import jobset_values, kueue_values
from gpufleet.plan import Cluster, Plan, Worker

from . import charts
from .handle import ClusterHandle
from .objects import KubernetesObject
from .readiness import Readiness

JOBSET_CRD = "jobsets.jobset.x-k8s.io"


class JobSet(pulumi.ComponentResource):
    def __init__(
        self,
        name: str,
        cluster: Cluster,
        handle: ClusterHandle,
        crd: Manifest | None = None,
        opts: pulumi.ResourceOptions | None = None,
    ) -> None:
        """Pass `crd`, from `charts.chart_crd`, to render the chart once for many clusters."""
        super().__init__("gpufleet:index:JobSet", name, None, opts)
        chart = cluster.controllers.jobset
        self.crd = KubernetesObject(
            f"{name}/{JOBSET_CRD}",
            crd or charts.chart_crd(name, chart, JOBSET_CRD, self),
            handle.options(self, handle.ready),
        )
        home = charts.namespace(name, handle, self, namespace=labels.JOBSET_NAMESPACE)
        self.release = charts.release(
            name,
            chart,
            jobset_values(cluster),
            handle,
            self,
            [*handle.ready, home, self.crd],
            release_name="jobset",
            namespace=labels.JOBSET_NAMESPACE,
        )
        self.register_outputs({})


class Kueue(pulumi.ComponentResource):
    def __init__(
        self,
        name: str,
        plan: Plan,
        cluster: Cluster,
        handle: ClusterHandle,
        after: Sequence[pulumi.Resource] = (),
        opts: pulumi.ResourceOptions | None = None,
    ) -> None:
        """`after` brings the CRDs of the job kinds."""
        super().__init__("gpufleet:index:Kueue", name, None, opts)
        self.namespace = charts.namespace(name, handle, self, namespace=labels.KUEUE_NAMESPACE)
        needed = [*handle.ready, *after, self.namespace]
        if isinstance(cluster, Worker):
            # Kueue looks for this API once, at its start. Without it, DWS queues stay inactive.
            needed.append(
                Readiness(
                    f"{name}/provisioning-api",
                    handle,
                    subject=f"the ProvisioningRequest API of {cluster.name}",
                    path="/apis/autoscaling.x-k8s.io/v1/provisioningrequests",
                    opts=pulumi.ResourceOptions(parent=self, depends_on=list(handle.ready)),
                )
            )
        self.release = charts.release(
            name,
            cluster.controllers.kueue,
            kueue_values(plan, cluster),
            handle,
            self,
            needed,
            release_name="kueue",
            namespace=labels.KUEUE_NAMESPACE,
        )
        # Routing to a webhook can lag behind its pod's readiness.
        self.ready: pulumi.Resource = Readiness(
            f"{name}/webhook",
            handle,
            subject=f"Kueue's webhook on {cluster.name}",
            path=f"/apis/{KUEUE_API}/resourceflavors",
            dry_run=manifest(KUEUE_API, "ResourceFlavor", "gpufleet-probe"),
            again_when_changed=self.release.status.apply(lambda status: status and status.revision),
            opts=pulumi.ResourceOptions(parent=self, depends_on=[self.release]),
        )
        self.register_outputs({})
