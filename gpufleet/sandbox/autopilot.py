"""What Autopilot refuses, what it rewrites, and which nodes it makes."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import replace
from fractions import Fraction

from gpufleet import labels
from gpufleet.catalog import GPU_RESOURCE, TPU_RESOURCE, Machine, builtin_catalog
from gpufleet.kube import Json
from gpufleet.quantity import GIB, MIB, format_bytes, format_count
from gpufleet.sandbox.nodes import NodeGroup, container_requests, pod_requests

_DEFAULTS = {"cpu": Fraction(1, 2), "memory": Fraction(2 * GIB), "ephemeral-storage": Fraction(GIB)}
_SELECTORS = {
    GPU_RESOURCE: "cloud.google.com/gke-accelerator",
    TPU_RESOURCE: "cloud.google.com/gke-tpu-accelerator",
}
_SELECTOR_PREFIXES = ("cloud.google.com/", "topology.kubernetes.io/", "kubernetes.io/")


def refusals(spec: Json) -> Iterator[str]:
    containers = [*spec["containers"], *spec.get("initContainers", [])]
    requests, selector = pod_requests(spec), spec.get("nodeSelector", {})
    tolerated = {toleration.get("key") for toleration in spec.get("tolerations", [])}
    if any(c.get("securityContext", {}).get("privileged") for c in containers):
        yield "privileged containers are not allowed"
    if any(spec.get(field) for field in ("hostNetwork", "hostPID", "hostIPC")):
        yield "host namespaces are not allowed"
    if any("hostPath" in volume for volume in spec.get("volumes", [])):
        yield "hostPath volumes are not allowed"
    for key in selector:
        known = key.startswith(_SELECTOR_PREFIXES) or key == labels.PROVISIONING_REQUEST
        if key in (labels.NODE_POOL, labels.HOSTNAME) or not (known or key in tolerated):
            yield f"the node selector {key} is not allowed"
    for resource, key in _SELECTORS.items():
        if resource in requests and key not in selector:
            yield f"a pod that asks for {resource} needs the node selector {key}"
        if resource in tolerated and resource not in requests:
            yield f"only a pod that asks for {resource} may tolerate it"
    if not requests.keys() & _SELECTORS and requests.get("ephemeral-storage", 0) > 10 * GIB:
        yield "ephemeral-storage is limited to 10Gi"


def rewrite(spec: Json) -> None:
    """Fills in requests, makes limits equal to them, resizes plain pods, and drops NET_RAW."""
    containers = [*spec["containers"], *spec.get("initContainers", [])]
    amounts = [
        {**_DEFAULTS, **{k: v for k, v in container_requests(container).items() if v}}
        for container in containers
    ]
    if not pod_requests(spec).keys() & _SELECTORS:
        _resize(amounts[: len(spec["containers"])])
    for container, requests in zip(containers, amounts, strict=True):
        spelled = {
            name: (format_bytes if name in ("memory", "ephemeral-storage") else format_count)(
                amount
            )
            for name, amount in requests.items()
        }
        container["resources"] = {"requests": spelled, "limits": spelled}
        capabilities = container.setdefault("securityContext", {}).setdefault("capabilities", {})
        if "NET_RAW" not in capabilities.setdefault("drop", []):
            capabilities["drop"].append("NET_RAW")
    spec.setdefault("securityContext", {}).setdefault("seccompProfile", {"type": "RuntimeDefault"})


def _resize(containers: list[dict[str, Fraction]]) -> None:
    cpu, memory = (sum(amounts[name] for amounts in containers) for name in ("cpu", "memory"))
    enough_cpu = Fraction(math.ceil(4 * max(cpu, memory / Fraction(13 * GIB, 2))), 4)
    containers[0]["cpu"] += enough_cpu - cpu
    containers[0]["memory"] += max(memory, enough_cpu * GIB, 512 * MIB) - memory


def general_nodes(region: str) -> NodeGroup:
    machine = builtin_catalog().machine("e2-standard-32")
    assert machine
    return NodeGroup("autopilot", machine, region, f"{region}-a", min_nodes=1, scarce=False)


def nodes_for(
    spec: Json, queued: bool, region: str, machines: Iterable[Machine]
) -> NodeGroup | None:
    """The smallest machine of the region that holds the pod, labelled as the pod asks."""
    selector = spec.get("nodeSelector", {})
    shares = int(selector.get("cloud.google.com/gke-max-shared-clients-per-gpu", 1))
    for machine in sorted(machines, key=lambda machine: (machine.count, machine.vcpus)):
        accelerator = machine.accelerator
        if accelerator.is_cpu:
            wanted = not selector.keys() & set(_SELECTORS.values())
        else:
            named = selector.get(accelerator.node_label) == accelerator.gke_type
            wanted = named and bool(machine.zones_in(region))
        if not wanted or (queued and "queued" not in machine.capacities):
            continue
        group = NodeGroup(
            name=f"auto-{machine.name}{'-queued' if queued else ''}",
            machine=replace(machine, count=machine.count * shares),
            region=region,
            zone=(*machine.zones_in(region), f"{region}-a")[0],
            queued=queued,
            scarce="cloud.google.com/reservation-name" not in selector,
            one_pod_per_node=shares == 1,
            disk_gb=400,
            local_ssds=machine.local_ssds,
            own_labels={key: value for key, value in selector.items() if key != labels.REGION},
        )
        if group.pods_per_node(spec):
            return group
    return None
