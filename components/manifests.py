"""Manifests that their makers publish as plain files, pinned by digest."""

import hashlib
from functools import cache
from pathlib import Path

import pulumi

from gpufleet import yamlio
from gpufleet.errors import BadInputError
from gpufleet.objects.base import Manifest
from gpufleet.plan.model import Chart

MPI_OPERATOR = "mpi-operator.yaml"
_INJECTOR = "nri_device_injector/nri-device-injector.yaml"
NCCL_FILES = {
    "tcpx": ("gpudirect-tcpx/nccl-tcpx-installer.yaml", _INJECTOR),
    "tcpxo": ("gpudirect-tcpxo/nccl-tcpxo-installer.yaml", _INJECTOR),
    "rdma": ("gpudirect-rdma/nccl-rdma-installer.yaml",),
}
_SHA256 = {
    MPI_OPERATOR: "a7eafe901bebde1410ae0448c2d1ada214a64b2686f6aa44e74eff978573033f",
    _INJECTOR: "44b410770b9528737172b61f5ad64f0c53e469e5066ac471863caa0ef2965d18",
    NCCL_FILES["tcpx"][0]: "8bbaeb56fccc3e42abcb09a3e56086ff813ed57721dd4c09aa7ac9894922d7b5",
    NCCL_FILES["tcpxo"][0]: "c5eee59c22b48e01cddabd7d2a51a4903baeb4cf93e6949bc72aa2135771653e",
    NCCL_FILES["rdma"][0]: "0c60c38129ff19bbe471252ab07dcda353192ff1bdbeb51c2138d3405de9db5a",
}


@cache
def read_manifests(source: Chart, file: str) -> list[Manifest]:
    """A local folder is the user's own, and may differ from what was published."""
    location = f"{source.location.rstrip('/')}/{file}"
    try:
        is_remote = location.startswith("https://")
        text = _download(location, _SHA256[file]) if is_remote else yamlio.read_text(Path(location))
        return yamlio.load_documents(text, location)
    except BadInputError as error:
        raise pulumi.RunError(f"{error} Point mirrors.charts.{source.name} at a copy.") from None


def _download(url: str, digest: str) -> str:
    import requests  # slow to import, and few stacks need it

    try:
        reply = requests.get(url, timeout=60)
        reply.raise_for_status()
    except requests.RequestException as error:
        raise BadInputError(f"Cannot download {url} ({type(error).__name__}).") from None
    if hashlib.sha256(reply.content).hexdigest() != digest:
        raise BadInputError(f"{url} is not the file that gpufleet was checked with.")
    return reply.content.decode()
