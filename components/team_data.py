"""What teams' jobs need on one worker: accounts, Secrets, ConfigMaps and volume claims."""

from collections.abc import Mapping

import pulumi

from gpufleet.objects.base import Key
from gpufleet.objects.team_data import team_data, team_secrets
from gpufleet.plan import Plan, Worker

from .handle import ClusterHandle
from .objects import register_objects


class TeamData(pulumi.ComponentResource):
    def __init__(
        self,
        name: str,
        plan: Plan,
        worker: Worker,
        handle: ClusterHandle,
        known: Mapping[Key, pulumi.Resource] | None = None,
        opts: pulumi.ResourceOptions | None = None,
    ) -> None:
        """`known` has the teams' namespaces."""
        super().__init__("gpufleet:index:TeamData", name, None, opts)
        objects = [*team_data(plan, worker), *team_secrets(plan, worker)]
        register_objects(name, objects, handle, self, handle.ready, known)
        self.register_outputs({})
