"""Lays out what the engine needs: its programs, the charts, and copies of the Pulumi files."""

import json
import shutil
from collections.abc import Iterator, Mapping
from importlib.metadata import version
from pathlib import Path
from typing import Any

from gpufleet import yamlio
from gpufleet.errors import BadInputError
from gpufleet.kubeconfig import context_name
from gpufleet.plan import Plan, plan_from_config
from gpufleet.plan.model import Chart
from gpufleet.sandbox import tools
from gpufleet.sandbox.home import Home
from gpufleet.sandbox.stand_ins import STAND_INS
from gpufleet.stackfile import read_project, read_stack, stack_path


def link_tools(home: Home, plan: Plan) -> None:
    """Installs whatever is missing from the cache first."""
    charts = _charts_of(plan)
    builds = {chart: tools.build_of(chart) for chart in charts if chart.name not in STAND_INS}
    platform, provider = tools.platform_bin(), tools.PROVIDER.install()
    folders = {chart: build.install() for chart, build in builds.items()}
    gke_crds = tools.CONTROLLERS.install() / "gke-crds"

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
    # Only these programs: the rest of that folder would bring another Python onto PATH.
    for program in [*platform.glob("pulumi*"), platform / "kubectl"]:
        _link(home.bin / program.name, program)
    _link(plugin / "pulumi-resource-kubernetes", provider / "pulumi-resource-kubernetes")
    if not all(cluster.own_kueue for cluster in plan.clusters.values()):
        _link(home.bin / "helm", tools.helm())
    for chart in charts:
        _provide_chart(home.root / "charts" / f"{chart.name}-{chart.version}", chart, folders)
    known = home.read("tools").get("programs", {})  # an older release may still be running
    for chart, build in builds.items():
        known |= {f"{name}:{chart.version}": str(folders[chart] / name) for name in build.programs}
    home.write("tools", {"platform": str(platform), "gke_crds": str(gke_crds), "programs": known})


def _charts_of(plan: Plan) -> list[Chart]:
    charts = (c for cluster in plan.clusters.values() for c in cluster.controllers.charts.values())
    return list(dict.fromkeys(charts))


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
        header.write_text(yamlio.dump({k: v for k, v in fields.items() if k != "dependencies"}))


def copy_policy_pack(home: Home, pack: Path) -> Path:
    """Without its virtual environment: it runs on the sandbox's Python, as the program does."""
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


def copy_project(home: Home, folder: Path, plan: Plan) -> dict[str, str]:
    """Returns the config paths of `secure:` values, each with a stand-in that must be set."""
    project = read_project(folder)
    if not project:
        raise BadInputError(
            f"No Pulumi.yaml in {folder}. Run this in your Pulumi project's folder."
        )
    # Without the project's backend, plugins and virtual environment.
    own_project: dict[str, Any] = {
        "name": project.get("name"),
        "runtime": "python",
        "main": str((folder / str(project.get("main", "."))).resolve()),
        "config": project.get("config") if isinstance(project.get("config"), dict) else {},
    }
    (home.project / "Pulumi.yaml").write_text(yamlio.dump(own_project))

    source = stack_path(folder, home.stack)
    config = yamlio.load_mapping(yamlio.read_text(source), source.name).get("config") or {}
    key = "mirrors" if "mirrors" in config else "gpufleet:mirrors"
    mirrors = config.get(key) or {}
    charts = {c.name: f"{home.root}/charts/{c.name}-{{version}}" for c in _charts_of(plan)}
    config[key] = {
        **(json.loads(mirrors) if isinstance(mirrors, str) else mirrors),
        "charts": charts,
    }
    _redirect_kubeconfigs(config, read_stack(folder, home.stack).values, plan, home)
    stand_ins = dict(_replace_secure(config, ""))
    # Without the stack's secrets provider, which may be a cloud service; with the sandbox's salt.
    target = home.project / f"Pulumi.{home.stack}.yaml"
    earlier = yamlio.load_mapping(target.read_text(), target.name) if target.exists() else {}
    target.write_text(yamlio.dump({**earlier, "config": config}))
    # A kubeconfig that the redirection missed would lead the engine to a real cluster.
    for cluster in plan_from_config(read_stack(home.project, home.stack)).clusters.values():
        found = cluster.existing
        path = found.kubeconfig.get_secret_value() if found and found.kubeconfig else None
        if found and (found.server or path not in (None, str(home.kubeconfig))):
            raise BadInputError(
                f"The sandbox cannot stand in for the cluster {cluster.name}. "
                f"Move its `existing` block from Pulumi.yaml to {source.name}."
            )
    return stand_ins


def _redirect_kubeconfigs(
    config: dict[str, Any], values: Mapping[str, Any], plan: Plan, home: Home
) -> None:
    """Points each adopted cluster at its simulated twin."""
    for name, cluster in plan.clusters.items():
        if cluster.existing:
            section = "manager" if cluster is plan.manager else "workers"
            key = section if section in config else f"gpufleet:{section}"
            if not isinstance(config.get(key), dict):  # JSON text, or a project's default
                config[key] = values[f"gpufleet:{section}"]
            config[key] = json.loads(json.dumps(config[key]))  # aliases share their values
            entry = config[key] if cluster is plan.manager else config[key].setdefault(name, {})
            existing = entry.setdefault("existing", {})
            existing.pop("server", None)
            if not cluster.on_gke:
                existing["kubeconfig"] = str(home.kubeconfig)
                existing["context"] = context_name(plan, cluster)


def _replace_secure(node: Any, path: str) -> Iterator[tuple[str, str]]:
    entries = node.items() if isinstance(node, dict) else enumerate(node)
    for key, value in list(entries):
        at = f"{path}[{json.dumps(key)}]" if path else str(key)
        if isinstance(value, dict) and set(value) == {"secure"}:
            node[key] = "pending"
            yield at, f"sandbox-secret-for-{key}"
        elif isinstance(value, dict | list):
            yield from _replace_secure(value, at)


def _link(link: Path, target: Path) -> None:
    link.unlink(missing_ok=True)
    link.symlink_to(target)
