"""The sandbox's programs and charts, pinned, and installed when first needed."""

import json
import os
import re
import shutil
import subprocess
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from gpufleet.errors import BadInputError
from gpufleet.plan.model import Chart
from gpufleet.sandbox.cache import cached, conda_prefix, run_step

_MODULES = Path(__file__).with_name("gomodules")
_PLATFORM = (
    "pulumi-core=3.125.0",
    "pulumi-sdk-python=3.125.0",
    "kubernetes-server=1.34.3",
    "kubernetes-client=1.34.3",
    "etcd=3.4.16",
)
_GO, _OLDEST_GO = "go-nocgo=1.26.3", (1, 26)
# Unoptimised code builds in half the time, and the first run is the one that people wait for.
_QUICK_BUILD = "-gcflags=all=-N -l -dwarf=false"
_MPI = "github.com/kubeflow/mpi-operator"
_VISIBILITY_FOLDER = "-X sigs.k8s.io/kueue/pkg/visibility.certDir=visibility"


@dataclass(frozen=True)
class GoBuild:
    """Programs built from a module in `gomodules/`, and files that ship with their source."""

    module: str
    estimate: str
    # File name: package.
    programs: Mapping[str, str]
    link_flags: str = ""
    # Folder name: (Go module, path inside it).
    files: Mapping[str, tuple[str, str]] = field(default_factory=dict)

    def install(self) -> Path:
        sources = sorted((_MODULES / self.module).iterdir())
        pins = [repr(self), *(path.read_text() for path in sources if path.is_file())]
        return cached(self.module, pins, self.estimate, self._build)

    def _build(self, folder: Path) -> None:
        source = _MODULES / self.module
        flags = [
            "-mod=readonly",
            "-buildvcs=false",
            _QUICK_BUILD,
            f"-ldflags=-s -w {self.link_flags}",
        ]
        folder.mkdir()
        flags += self._prepare(folder)
        for name, package in self.programs.items():
            command: list[str | Path] = [_go(), "build", *flags, "-o", folder / name, package]
            run_step(command, folder, cwd=source, env=_go_environment())
        for name, (module, path) in self.files.items():
            _copy_writable(self._source_of(module, folder) / path, folder / name)

    def _prepare(self, folder: Path) -> list[str]:
        """Returns further flags for the build."""
        return []

    def _source_of(self, module: str, folder: Path) -> Path:
        source, env = _MODULES / self.module, _go_environment()
        run_step([_go(), "mod", "download", module], folder, cwd=source, env=env)
        listing = [str(_go()), "list", "-m", "-f", "{{.Dir}}", module]
        return Path(subprocess.check_output(listing, cwd=source, env=env, text=True).strip())


class MpiBuild(GoBuild):
    """The operator's health port is fixed, on every interface. This build moves it to loopback."""

    def _prepare(self, folder: Path) -> list[str]:
        command = self._source_of(_MPI, folder) / "cmd" / "mpi-operator"
        edits = {
            "main.go": (f'"{_MPI}/cmd/mpi-operator/app"', '"gpufleet.invalid/mpi/app"'),
            "app/server.go": ('fmt.Sprintf(":%d", healthCheckPort)', '"127.0.0.1:0"'),
        }
        overlay = {}
        for name, (old, new) in edits.items():
            edited = folder / Path(name).name
            edited.write_text((command / name).read_text().replace(old, new))
            overlay[str(_MODULES / self.module / name)] = str(edited)
        (folder / "overlay.json").write_text(json.dumps({"Replace": overlay}))
        return [f"-overlay={folder / 'overlay.json'}"]


CONTROLLERS = GoBuild(
    "controllers",
    "about 6 minutes on two cores",
    {"kueue": "sigs.k8s.io/kueue/cmd/kueue", "jobset": "sigs.k8s.io/jobset"},
    _VISIBILITY_FOLDER,
    {
        "charts/kueue": ("sigs.k8s.io/kueue", "charts/kueue"),
        "charts/jobset": ("sigs.k8s.io/jobset", "charts/jobset"),
        "gke-crds": ("k8s.io/autoscaler/cluster-autoscaler/apis", "config/crd"),
    },
)
PROVIDER = GoBuild(
    "provider",
    "about 7 minutes on two cores",
    {"pulumi-resource-kubernetes": "."},
    "-X github.com/pulumi/pulumi-kubernetes/provider/v4/pkg/version.Version=v4.25.0",
)
KUEUE_17 = GoBuild(
    "kueue17",
    "about 4 minutes on two cores",
    {"kueue": "sigs.k8s.io/kueue/cmd/kueue"},
    _VISIBILITY_FOLDER,
    {"charts/kueue": ("sigs.k8s.io/kueue", "charts/kueue")},
)
_TRAINER = "github.com/kubeflow/trainer/v2"
TRAINER = GoBuild(
    "trainer",
    "about a minute",
    {"trainer-controller-manager": f"{_TRAINER}/cmd/trainer-controller-manager"},
    files={"charts/kubeflow-trainer": (_TRAINER, "charts/kubeflow-trainer")},
)
MPI = MpiBuild(
    "mpi",
    "under a minute",
    {"mpi-operator": "."},
    files={"charts/mpi-operator": (_MPI, "deploy/v2beta1")},
)
_PLUGINS = "sigs.k8s.io/scheduler-plugins"
COSCHEDULING = GoBuild(
    "coscheduling",
    "about 5 minutes on two cores",
    {"kube-scheduler": f"{_PLUGINS}/cmd/scheduler"},
    files={
        "charts/scheduler-plugins": (_PLUGINS, "manifests/install/charts/as-a-second-scheduler"),
        "charts/scheduler-plugins/crds": (_PLUGINS, "config/crd/bases"),
    },
)
# The build that has the program and the chart of each (name, version).
RELEASES = {
    ("kueue", "0.19.2"): CONTROLLERS,
    ("kueue", "0.17.8"): KUEUE_17,
    ("jobset", "0.12.0"): CONTROLLERS,
    ("kubeflow-trainer", "2.3.0"): TRAINER,
    ("mpi-operator", "0.8.2"): MPI,
    ("scheduler-plugins", "0.34.7"): COSCHEDULING,
}


def platform_bin() -> Path:
    """Has pulumi, kubectl, etcd and the control plane's programs."""
    return conda_prefix("platform", _PLATFORM) / "bin"


def helm() -> Path:
    return conda_prefix("helm", ["kubernetes-helm=4.2.0"]) / "bin" / "helm"


def install_all() -> None:
    platform_bin()
    helm()
    for build in (CONTROLLERS, PROVIDER, *RELEASES.values()):
        build.install()


def build_of(chart: Chart) -> GoBuild:
    if (chart.name, chart.version) not in RELEASES:
        known = ", ".join(version for name, version in RELEASES if name == chart.name)
        raise BadInputError(f"The sandbox cannot run {chart.name} {chart.version}. It has {known}.")
    return RELEASES[chart.name, chart.version]


def _go_environment() -> dict[str, str]:
    return {**os.environ, "CGO_ENABLED": "0", "GOTOOLCHAIN": "local", "GOWORK": "off"}


def _go() -> Path:
    if found := shutil.which("go"):
        reply = subprocess.run([found, "version"], capture_output=True, text=True).stdout
        version = re.search(r"go(\d+)\.(\d+)", reply)
        if version and (int(version[1]), int(version[2])) >= _OLDEST_GO:
            return Path(found)
    return conda_prefix("go", [_GO]) / "bin" / "go"


def _copy_writable(source: Path, target: Path) -> None:
    """Go's module cache is read-only, and a copy that kept that could not be cleared."""
    for path in source.rglob("*"):
        if path.is_file():
            copy = target / path.relative_to(source)
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(path, copy)
