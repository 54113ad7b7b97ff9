"""Versions, sources and sizes of Kueue and JobSet."""

import math
import re

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from gpufleet.plan.findings import Findings
from gpufleet.plan.model import Chart, Controllers
from gpufleet.spec import FleetSpec
from gpufleet.spec.clusters import ClusterSpec
from gpufleet.spec.platform import MirrorsSpec

JOBSET_VERSION = "0.12.0"
REGISTRY = "registry.k8s.io"
CHARTS = {name: f"oci://{REGISTRY}/{name}/charts/{name}" for name in ("kueue", "jobset")}

_SUPPORTED_KUEUE = (SpecifierSet("~=0.17.8"), SpecifierSet("~=0.19.2"))
_USE_SUPPORTED = "Use 0.19.2 or a later 0.19, or 0.17.8 or a later 0.17."
# The patch of 0.17 that fixes each defect.
_DEFECTS = {
    3: "a job that fills a topology-aware DWS pool never starts",
    4: "one hung worker stalls all the others",
    6: "dispatch can delete an unrelated Job on a worker",
    7: "ProvisioningRequests of finished jobs are left behind",
    8: "a brief reconnect to a worker evicts its running jobs",
}
_LEAST_MEMORY_MIB = 4096
_SYSTEM_TAINTS = ("CriticalAddonsOnly", "components.gke.io/gke-managed-components")


def check_mirrors(mirrors: MirrorsSpec, findings: Findings) -> None:
    findings.references("mirrors.charts", mirrors.charts, CHARTS, "chart")
    findings.references("mirrors.registries", mirrors.registries, [REGISTRY], "registry in use")
    for name, location in mirrors.charts.items():
        if not location.startswith(("oci://", "/", "./", "../")):
            remedy = "Use an oci:// address, or a folder starting with / or ./."
            findings.error(f"mirrors.charts.{name}", location, "not a chart location", remedy)
    for host, prefix in mirrors.registries.items():
        if not re.fullmatch(r"[a-z0-9.-]+(:\d+)?(/[a-z0-9._-]+)*/?", prefix):
            remedy = "Write it as in us-docker.pkg.dev/my-project/mirror."
            findings.error(f"mirrors.registries.{host}", prefix, "not an image prefix", remedy)


def check_kueue_version(path: str, text: str, findings: Findings) -> None:
    if not re.fullmatch(r"v?\d{1,4}\.\d{1,4}\.\d{1,4}", text):
        findings.error(path, text, "not a release number with three parts", _USE_SUPPORTED)
        return
    version = Version(text)
    if any(version in supported for supported in _SUPPORTED_KUEUE):
        return
    reason = "gpufleet has not been checked against it"
    if version < Version("0.17"):
        reason = "older than the oldest supported release"
    elif version < Version("0.18"):
        defects = [defect for fixed_in, defect in _DEFECTS.items() if version.micro < fixed_in]
        reason = f"in that release {'; '.join(defects)}"
    findings.error(path, text, reason, _USE_SUPPORTED)


def plan_controllers(spec: FleetSpec, cluster: ClusterSpec, nodes: int) -> Controllers:
    return Controllers(
        kueue=_chart("kueue", cluster.kueue_version or spec.kueue.version, spec.mirrors),
        jobset=_chart("jobset", JOBSET_VERSION, spec.mirrors),
        replicas=spec.kueue.replicas,
        # Topology-aware scheduling caches every node and pod: 1.2 MiB per node.
        memory_mib=max(_LEAST_MEMORY_MIB, math.ceil(nodes * 6 / 5)),
        tolerations=tuple(
            sorted(
                {*spec.kueue.tolerations, *(_SYSTEM_TAINTS if cluster.mode == "standard" else ())}
            )
        ),
    )


def _chart(name: str, version: str, mirrors: MirrorsSpec) -> Chart:
    version = version.removeprefix("v")
    registry = mirrors.registries.get(REGISTRY, REGISTRY).rstrip("/")
    location = mirrors.charts.get(name, CHARTS[name]).replace("{version}", version)
    return Chart(location, version, image=f"{registry}/{name}/{name}")
