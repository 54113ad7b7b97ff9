"""Keeps a restart of the manager's Kueue from stranding jobs."""

from collections.abc import Sequence

import pulumi

from gpufleet.objects.reminder import reminder_objects
from gpufleet.plan import Plan

from .handle import ClusterHandle
from .objects import register_objects


class Reminder(pulumi.ComponentResource):
    def __init__(
        self,
        name: str,
        plan: Plan,
        manager: ClusterHandle,
        after: Sequence[pulumi.Resource] = (),
        opts: pulumi.ResourceOptions | None = None,
    ) -> None:
        """`after` brings Kueue."""
        super().__init__("gpufleet:index:Reminder", name, None, opts)
        register_objects(name, reminder_objects(plan), manager, self, after)
        self.register_outputs({})
