"""The whole fleet, as one dependency graph."""

from collections.abc import Sequence
from typing import Any

import pulumi

from gpufleet.objects.base import Key
from gpufleet.plan import Cluster, Plan, Worker, build_plan
from gpufleet.plan.summary import summarize
from gpufleet.spec import FleetSpec

from . import charts
from .access import MultiKueue, WorkerAccess
from .clusters import AutopilotWorker, GkeCluster, ManagerCluster, StandardWorker
from .controllers import JOBSET_CRD, JobSet, Kueue
from .network import Network
from .project import Project
from .queues import FrontDoor, Queues


class Fleet(pulumi.ComponentResource):
    def __init__(
        self, name: str, plan: Plan | FleetSpec, opts: pulumi.ResourceOptions | None = None
    ) -> None:
        plan = build_plan(plan) if isinstance(plan, FleetSpec) else plan
        # Plain inputs, which a policy can judge before any child is created.
        super().__init__("gpufleet:index:Fleet", name, {"plan": summarize(plan)}, opts)
        for warning in plan.warnings:
            pulumi.log.warn(f"{warning.path}: {warning.message}", self)
        self.plan, self._prefix = plan, name
        self._project = Project(name, plan, self._child())
        self._network = Network(name, plan, self._child(self._project.apis))
        self._jobset_crd = charts.chart_crd(name, plan.manager.controllers.jobset, JOBSET_CRD, self)
        self.clusters = {key: self._cluster(cluster) for key, cluster in plan.clusters.items()}

        manager = self.clusters[plan.manager.name].handle
        manager_name = self._name_of(plan.manager)
        kueue = self._controllers(plan.manager)
        connections: dict[Key, pulumi.Resource] = {}
        for worker in plan.workers.values():
            connections |= self._worker(worker, kueue).resources
        door = FrontDoor(manager_name, plan, manager, self._child())
        after = [kueue.ready, *door.bindings]
        Queues(manager_name, plan, plan.manager, manager, after, connections, self._child())

        self.outputs = self._outputs()
        self.register_outputs(self.outputs)

    def _child(self, depends_on: Sequence[pulumi.Resource] = ()) -> pulumi.ResourceOptions:
        return pulumi.ResourceOptions(parent=self, depends_on=list(depends_on))

    def _name_of(self, cluster: Cluster) -> str:
        return f"{self._prefix}/{cluster.name}"

    def _cluster(self, cluster: Cluster) -> GkeCluster:
        kind: type[GkeCluster] = ManagerCluster
        if isinstance(cluster, Worker):
            kind = AutopilotWorker if cluster.autopilot else StandardWorker
        return kind(
            self._name_of(cluster),
            self.plan,
            cluster,
            self._network.subnets[cluster.name],
            self._project.node_account,
            self._child(self._project.ready),
        )

    def _controllers(self, cluster: Cluster) -> Kueue:
        name, handle = self._name_of(cluster), self.clusters[cluster.name].handle
        jobset = JobSet(name, cluster, handle, self._jobset_crd, self._child())
        return Kueue(name, self.plan, cluster, handle, [jobset.release], self._child())

    def _worker(self, worker: Worker, manager_kueue: Kueue) -> MultiKueue:
        name, gke = self._name_of(worker), self.clusters[worker.name]
        kueue = self._controllers(worker)
        queues = Queues(
            name, self.plan, worker, gke.handle, [kueue.ready, *gke.pools], None, self._child()
        )
        access = WorkerAccess(name, self.plan, worker, gke.handle, [kueue.namespace], self._child())
        manager = self.clusters[self.plan.manager.name].handle
        after = [manager_kueue.ready, kueue.ready, queues]
        return MultiKueue(name, worker, access.kubeconfig, manager, after, self._child())

    def _outputs(self) -> dict[str, Any]:
        plan, manager = self.plan, self.plan.manager
        return {
            "endpoints": {
                name: pulumi.Output.concat("https://", cluster.endpoint)
                for name, cluster in self.clusters.items()
            },
            "queues": {name: list(team.queues) for name, team in plan.teams.items()},
            "getCredentials": (
                f"gcloud container clusters get-credentials {manager.gke_name} "
                f"--location {manager.region} --project {plan.google.project} --dns-endpoint"
            ),
        }
