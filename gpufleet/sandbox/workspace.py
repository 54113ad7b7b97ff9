"""Lays out what the engine runs: its programs, the charts and a policy pack."""

import shutil
from collections.abc import Mapping
from importlib.metadata import version
from pathlib import Path

from gpufleet import yamlio
from gpufleet.errors import BadInputError
from gpufleet.kinds import OPERATORS
from gpufleet.plan import Plan
from gpufleet.plan.model import Chart
from gpufleet.sandbox.home import Home
from gpufleet.sandbox.tools import pinned
from gpufleet.sandbox.tools.stand_ins import STAND_INS


def link_tools(home: Home, plan: Plan) -> None:
    """Puts the programs and charts that the plan needs into `home`, and installs missing ones."""
    charts = charts_of(plan)
    builds = {chart: pinned.build_of(chart) for chart in charts if chart.name not in STAND_INS}
    platform, provider = pinned.platform_bin(), pinned.PROVIDER.install()
    folders = {chart: build.install() for chart, build in builds.items()}
    for_containers = pinned.container_programs()
    gke_crds = pinned.CONTROLLERS.install() / "gke-crds"

    home.root.mkdir(mode=0o700, parents=True, exist_ok=True)
    (home.root.parent / ".gitignore").write_text("*\n")
    plugin = (
        home.root / "pulumi" / "plugins" / f"resource-kubernetes-v{version('pulumi-kubernetes')}"
    )
    for folder in (
        home.logs,
        home.bin,
        home.project,
        plugin,
        home.root / "state",
        home.root / "tmp",
    ):
        folder.mkdir(parents=True, exist_ok=True)
    # Programs are linked one by one, since their folder would bring another Python onto PATH.
    for program in [*platform.glob("pulumi*"), platform / "kubectl", *for_containers]:
        _link(home.bin / program.name, program)
    _link(plugin / "pulumi-resource-kubernetes", provider / "pulumi-resource-kubernetes")
    if not all(cluster.own_kueue for cluster in plan.clusters.values()):
        _link(home.bin / "helm", pinned.helm())
    for chart in charts:
        _provide_chart(home.chart(chart.name, chart.version), chart, folders)
    known = home.read("tools").get("programs", {})  # an older release may still be running
    for chart, build in builds.items():
        tag = program_tag(chart)
        known |= {f"{name}:{tag}": str(folders[chart] / name) for name in build.programs}
    home.write("tools", {"platform": str(platform), "gke_crds": str(gke_crds), "programs": known})


def charts_of(plan: Plan) -> list[Chart]:
    by_cluster = (cluster.controllers.charts.values() for cluster in plan.clusters.values())
    return list(dict.fromkeys(chart for charts in by_cluster for chart in charts))


def program_tag(chart: Chart) -> str:
    """The tag of the chart's image, without a leading v. It need not be the chart's version."""
    tags = {operator.name: operator.image_tag for operator in OPERATORS.values()}
    return tags.get(chart.name, "{version}").format(version=chart.version).removeprefix("v")


def _provide_chart(target: Path, chart: Chart, builds: Mapping[Chart, Path]) -> None:
    if target.exists():
        return
    if chart.name in STAND_INS:
        STAND_INS[chart.name](target, chart)
        return
    shutil.copytree(builds[chart] / "charts" / chart.name, target)
    if (header := target / "Chart.yaml").exists():
        # Optional subcharts come only with the published chart.
        fields = yamlio.load_mapping(header.read_text(), header.name)
        fields.pop("dependencies", None)
        header.write_text(yamlio.dump(fields))


def copy_policy_pack(home: Home, pack: Path) -> Path:
    """The copy has no virtual environment, so it runs on the sandbox's Python like the program."""
    if not (pack / "PulumiPolicy.yaml").is_file():
        raise BadInputError(f"--policy-pack {pack}: no PulumiPolicy.yaml there.")
    copy = home.root / "packs" / pack.name
    shutil.rmtree(copy, ignore_errors=True)
    copy.mkdir(parents=True)
    for entry in pack.iterdir():
        if entry.name != "PulumiPolicy.yaml":
            _link(copy / entry.name, entry)
    (copy / "PulumiPolicy.yaml").write_text("runtime: python\n")
    return copy


def _link(link: Path, target: Path) -> None:
    link.unlink(missing_ok=True)
    link.symlink_to(target)
