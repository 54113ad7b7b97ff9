"""Lays out what the engine needs: its programs, the charts, and copies of the Pulumi files."""

import json
import shutil
from collections.abc import Iterator
from importlib.metadata import version
from pathlib import Path
from typing import Any

from gpufleet import yamlio
from gpufleet.errors import BadInputError
from gpufleet.plan import Plan
from gpufleet.sandbox import tools
from gpufleet.sandbox.home import Home
from gpufleet.stackfile import read_project, stack_path


def link_tools(home: Home, plan: Plan) -> None:
    """Installs whatever is missing from the cache first."""
    releases = tools.releases_of(plan)
    platform, provider = tools.platform_bin(), tools.PROVIDER.install()
    folders = {release: build.install() for release, build in releases.items()}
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
    for (name, number), folder in folders.items():
        chart = home.root / "charts" / f"{name}-{number}"
        if not chart.exists():
            shutil.copytree(folder / "charts" / name, chart)
    known = home.read("tools").get("releases", {})  # an older release may still be running
    known |= {f"{name}:{number}": str(folder) for (name, number), folder in folders.items()}
    home.write("tools", {"platform": str(platform), "gke_crds": str(gke_crds), "releases": known})


def copy_project(home: Home, folder: Path, plan: Plan) -> dict[str, str]:
    """Returns the config paths of `secure:` values, each with a stand-in that must be set."""
    project = read_project(folder)
    if not project:
        raise BadInputError(
            f"No Pulumi.yaml in {folder}. Run this in your Pulumi project's folder."
        )
    # Without the project's backend, plugins and virtual environment.
    own_project = {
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
    charts = {name: f"{home.root}/charts/{name}-{{version}}" for name, _ in tools.releases_of(plan)}
    config[key] = {
        **(json.loads(mirrors) if isinstance(mirrors, str) else mirrors),
        "charts": charts,
    }
    stand_ins = dict(_replace_secure(config, ""))
    # Without the stack's secrets provider, which may be a cloud service; with the sandbox's salt.
    target = home.project / f"Pulumi.{home.stack}.yaml"
    earlier = yamlio.load_mapping(target.read_text(), target.name) if target.exists() else {}
    target.write_text(yamlio.dump({**earlier, "config": config}))
    return stand_ins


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
