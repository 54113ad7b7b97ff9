"""JobSet and Kueue on one cluster."""

from collections.abc import Sequence

import pulumi

from gpufleet import labels
from gpufleet.objects.base import KUEUE_API, manifest
from gpufleet.objects.helm_values import jobset_values, kueue_values
from gpufleet.objects.uninstall import uninstall_policy
from gpufleet.plan import Cluster, Plan, Worker

from . import charts
from .crds import Crds, chart_crds, register_crds
from .handle import ClusterHandle
from .objects import register_objects
from .readiness import Readiness, api_served

JOBSET_CRD = "jobsets.jobset.x-k8s.io"


class JobSet(pulumi.ComponentResource):
    def __init__(
        self,
        name: str,
        cluster: Cluster,
        handle: ClusterHandle,
        crds: Crds | None = None,
        opts: pulumi.ResourceOptions | None = None,
    ) -> None:
        """Pass `crds`, from `chart_crds`, to render the chart once for many clusters."""
        super().__init__("gpufleet:index:JobSet", name, None, opts)
        chart = cluster.controllers.jobset
        crds = crds or chart_crds(name, chart, [JOBSET_CRD], self)
        needed = [
            *register_crds(name, crds, handle, self),
            charts.namespace(name, chart, handle, self),
        ]
        values = jobset_values(cluster)
        self.release = charts.install(name, chart, values, handle, self, needed, permanent=True)
        self.register_outputs({})


class Kueue(pulumi.ComponentResource):
    """Installs Kueue, unless someone else manages it, and waits until it answers."""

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
        chart, needed = cluster.controllers.kueue, [*handle.ready, *after]
        if isinstance(cluster, Worker) and (
            cluster.on_gke or any(pool.queued for pool in cluster.pools.values())
        ):
            # Kueue looks for this API once, at its start. Without it, DWS queues stay inactive.
            api = labels.PROVISIONING_API, "provisioningrequests"
            needed.append(api_served(f"{name}/provisioning-api", handle, *api, self))
        revision = None
        # What brings Kueue's namespace.
        self.home: Sequence[pulumi.Resource] = handle.ready
        if cluster.own_kueue:
            self.home = [charts.namespace(name, chart, handle, self)]
            if cluster.existing:
                policy = register_objects(name, uninstall_policy(), handle, self, handle.ready)
                needed += policy.values()
            values, needed = kueue_values(plan, cluster), [*needed, *self.home]
            release = charts.install(name, chart, values, handle, self, needed, permanent=True)
            needed, revision = [release], release.status.apply(lambda it: it and it.revision)
        # Routing to a webhook can lag behind its pod's readiness.
        self.ready: pulumi.Resource = Readiness(
            f"{name}/webhook",
            handle,
            subject=f"Kueue on {cluster.name}",
            path=f"/apis/{KUEUE_API}/resourceflavors",
            dry_run=manifest(KUEUE_API, "ResourceFlavor", "gpufleet-probe"),
            again_when_changed=revision,
            opts=pulumi.ResourceOptions(parent=self, depends_on=needed),
        )
        self.register_outputs({})
