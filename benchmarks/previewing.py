"""`pulumi preview` of a large fleet that is not deployed yet."""

import json
import tempfile
from pathlib import Path
from typing import Any

from benchmarks.common import ROOT, ROUNDS, Rows, compared, fleet_of, project, pulumi
from benchmarks.profiling import cpu_shares, profiled
from gpufleet.sandbox.session import Sandbox

# The same types, with next to no inputs, and no parents, dependencies or policies.
_BARE = """
import asyncio, json, pulumi, pulumi_kubernetes
from pulumi import dynamic

class Nothing(dynamic.ResourceProvider):
    pass

class Dynamic(dynamic.Resource):
    pass

unknown = pulumi.CustomResource("gcp:compute/network:Network", "first", {"name": "first"}).id
cluster = pulumi_kubernetes.Provider("cluster", kubeconfig=unknown)
for place, (kind, is_custom) in enumerate(json.load(open(__file__ + ".json"))):
    name = f"r{place}"
    if not is_custom:
        pulumi.ComponentResource(kind, name)
    elif kind == "pulumi:providers:kubernetes":
        pulumi_kubernetes.Provider(name, kubeconfig=unknown)
    elif kind.startswith("pulumi-python:"):
        Dynamic(Nothing(), name, {})
    else:
        provider = cluster if kind.startswith("kubernetes:") else None
        inputs = {"accountId": name} if kind.endswith(":Account") else {}
        pulumi.CustomResource(kind, name, inputs, pulumi.ResourceOptions(provider=provider))
pulumi.run(lambda: asyncio.sleep(0))
"""


def _resources(sandbox: Sandbox) -> list[dict[str, Any]]:
    text = pulumi(sandbox, "preview", "--json")
    steps = json.JSONDecoder().raw_decode(text[text.index("{\n") :])[0]["steps"]
    return [step["newState"] for step in steps if step["newState"]["type"] != "pulumi:pulumi:Stack"]


def _generous_limits(folder: Path) -> Path:
    limits = json.loads((ROOT / "policies/limits/dev.json").read_text())["limits"]
    limits |= {"fleet-accelerators": {"*": 9999}, "region-accelerators": {"*": {"*": 9999}}}
    limits["hourly-cost"] = {"maxUsd": 99999}
    (folder / "limits.json").write_text(json.dumps({"limits": limits}))
    return folder / "limits.json"


def run() -> Rows:
    config = fleet_of(20, 20)
    with tempfile.TemporaryDirectory() as name, project(config) as ours:
        folder = Path(name)
        ours.start()
        kinds = [[it["type"], it.get("custom", False)] for it in _resources(ours)]
        (folder / "__main__.py").write_text(_BARE)
        (folder / "__main__.py.json").write_text(json.dumps(kinds))
        pack = ["--policy-pack", str(ROOT / "policies")]
        pack += ["--policy-pack-config", str(_generous_limits(folder))]
        with project(config, folder) as bare:
            bare.start()
            pairs = [
                (
                    profiled(ours, lambda: pulumi(ours, "preview", *pack)),
                    profiled(bare, lambda: pulumi(bare, "preview")),
                )
                for _ in range(ROUNDS)
            ]
    work = "`pulumi preview` with the pack, 20 workers and 20 teams"
    yield work, compared([(a.seconds, b.seconds) for a, b in pairs])
    yield "Its profile", cpu_shares([a for a, _ in pairs])
    yield "The bare program's", cpu_shares([b for _, b in pairs])


def sizes() -> Rows:
    """Without outputs, which only a deployment has. `deploying` gives the dev stack's with them."""
    for workers, teams in ((2, 2), (20, 20), (20, 50)):
        with project(fleet_of(workers, teams)) as sandbox:
            sandbox.start()
            resources = [{**it, "outputs": None} for it in _resources(sandbox)]
        size = len(json.dumps(resources, indent=4)) / 1e6
        result = f"{len(resources)} resources, {size:.1f} MB of state before outputs"
        yield (
            f"{workers} workers and {teams} teams",
            f"{result}; longest Google chain {_chain(resources)}",
        )


def _chain(resources: list[dict[str, Any]]) -> int:
    lengths: dict[str, int] = {}
    for resource in resources:
        before = [*resource.get("dependencies", []), resource.get("parent", "")]
        own = resource["type"].startswith("gcp:")
        lengths[resource["urn"]] = own + max(lengths.get(urn, 0) for urn in before)
    return max(lengths.values())
