"""The operators of the optional job kinds."""

from collections.abc import Callable, Sequence

import pulumi

from gpufleet.frameworks import MPI, TRAINER
from gpufleet.objects.base import name_of
from gpufleet.objects.operators import mpi_objects, trainer_values
from gpufleet.objects.trainer_runtimes import trainer_runtimes
from gpufleet.plan import Cluster, Plan

from . import charts
from .crds import pack, register_crds
from .handle import ClusterHandle
from .manifests import MPI_OPERATOR, read_manifests
from .objects import register_objects
from .readiness import Readiness

_CRD = "CustomResourceDefinition"


class Trainer(pulumi.ComponentResource):
    def __init__(
        self,
        name: str,
        plan: Plan,
        cluster: Cluster,
        handle: ClusterHandle,
        after: Sequence[pulumi.Resource] = (),
        opts: pulumi.ResourceOptions | None = None,
    ) -> None:
        """`after` brings JobSet, and any gang scheduler."""
        super().__init__("gpufleet:index:Trainer", name, None, opts)
        if plan.trainer is None:
            raise pulumi.RunError("Trainer needs a plan with trainer among its frameworks.")
        chart = cluster.controllers.extras["kubeflow-trainer"]
        needed = [*after, charts.namespace(name, chart, handle, self)]
        values = trainer_values(plan.trainer, cluster)
        release = charts.install(name, chart, values, handle, self, needed)
        runtimes = trainer_runtimes(plan.trainer, cluster)
        ready = Readiness(
            f"{name}/webhook",
            handle,
            subject=f"Trainer on {cluster.name}",
            path=f"/apis/{TRAINER.api_version}/clustertrainingruntimes",
            dry_run={**runtimes[0], "metadata": {"name": "gpufleet-probe"}},
            again_when_changed=release.status.apply(lambda status: status and status.revision),
            opts=pulumi.ResourceOptions(parent=self, depends_on=[release]),
        )
        register_objects(name, runtimes, handle, self, [ready])
        self.register_outputs({})


class MpiOperator(pulumi.ComponentResource):
    def __init__(
        self,
        name: str,
        plan: Plan,
        cluster: Cluster,
        handle: ClusterHandle,
        after: Sequence[pulumi.Resource] = (),
        opts: pulumi.ResourceOptions | None = None,
    ) -> None:
        """`after` brings any gang scheduler: without its CRD the operator would hang."""
        super().__init__("gpufleet:index:MpiOperator", name, None, opts)
        upstream = read_manifests(cluster.controllers.extras["mpi-operator"], MPI_OPERATOR)
        crds = {name_of(obj): pack(obj["spec"]) for obj in upstream if obj["kind"] == _CRD}
        objects = mpi_objects((obj for obj in upstream if obj["kind"] != _CRD), cluster)
        deployments = [obj for obj in objects if obj["kind"] == "Deployment"]
        others = [obj for obj in objects if obj["kind"] != "Deployment"]
        needed = [
            *register_crds(name, crds, handle, self),
            *register_objects(name, others, handle, self, handle.ready).values(),
        ]
        register_objects(name, deployments, handle, self, [*after, *needed])
        self.register_outputs({})


OPERATORS: dict[str, Callable[..., pulumi.Resource]] = {
    TRAINER.name: Trainer,
    MPI.name: MpiOperator,
}
