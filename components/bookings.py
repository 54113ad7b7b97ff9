"""DWS nodes that are bought ahead.

GKE deletes old requests, and an ordinary Kubernetes resource would buy again after a refresh.
This one never reads the request back. State names its provider by module and class.
"""

import json
from collections.abc import Sequence
from typing import Any

import pulumi
from pulumi import dynamic

from gpufleet.objects.bookings import booking_objects
from gpufleet.plan import Worker, model

from .handle import ClusterHandle
from .refusal import refusal

Props = dict[str, Any]


def _apply(props: Props, *, create: bool) -> None:
    from gpufleet.kube import Kube, KubeError, api_path  # slow to import

    kube, objects = Kube(props["kubeconfig"]), json.loads(props["objects"])
    for obj in objects if create else reversed(objects):
        metadata = obj["metadata"]
        path = api_path(obj["apiVersion"], f"{obj['kind'].lower()}s", metadata["namespace"])
        try:
            if create:
                kube.create(path, obj)
            else:
                kube.delete(f"{path}/{metadata['name']}")
        except KubeError as error:
            # An interrupted update has made it already, or the cluster has gone with it.
            if error.status != (409 if create else None):
                raise refusal(f"{obj['kind']} {metadata['name']}: {error}") from None


class BookingProvider(dynamic.ResourceProvider):
    serialize_as_secret_always = False

    def check(self, olds: Props, news: Props) -> dynamic.CheckResult:
        edited = olds and (olds["terms"], olds["renewal"]) != (news["terms"], news["renewal"])
        if edited and news["renewal"] <= olds["renewal"]:
            reason = (
                "A booking cannot be edited, only bought anew. "
                f"Set {news['path']}.renewal: {int(olds['renewal']) + 1}, or undo the edit."
            )
            return dynamic.CheckResult(news, [dynamic.CheckFailure("renewal", reason)])
        return dynamic.CheckResult(news, [])

    def create(self, props: Props) -> dynamic.CreateResult:
        _apply(props, create=True)
        return dynamic.CreateResult("booking", props)

    def update(self, _id: str, olds: Props, news: Props) -> dynamic.UpdateResult:
        if news["renewal"] > olds["renewal"]:
            _apply({**olds, "kubeconfig": news["kubeconfig"]}, create=False)
            _apply(news, create=True)
        return dynamic.UpdateResult(news)

    def delete(self, _id: str, props: Props) -> None:
        _apply(props, create=False)


class Booking(dynamic.Resource, module="gpufleet", name="Booking"):
    def __init__(
        self,
        name: str,
        worker: Worker,
        booking: model.Booking,
        handle: ClusterHandle,
        after: Sequence[pulumi.Resource],
        parent: pulumi.Resource | None = None,
    ) -> None:
        """`after` brings the pool, the team's namespace and the ProvisioningRequest API."""
        props = {
            "kubeconfig": handle.kubeconfig,
            "path": f"workers.{worker.name}.bookings.{booking.name}",
            "terms": f"{booking.nodes} x {booking.pool} for {booking.team}, {booking.seconds} s",
            "renewal": booking.renewal,
            "objects": json.dumps(booking_objects(worker, booking)),
        }
        opts = pulumi.ResourceOptions(parent=parent, depends_on=list(after))
        super().__init__(BookingProvider(), f"{name}/booking/{booking.name}", props, opts)
