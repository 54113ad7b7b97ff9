"""A valid stack config that each test changes in one place."""

import copy
import subprocess
from pathlib import Path

from gpufleet import yamlio
from gpufleet.plan import plan_from_config
from gpufleet.stackfile import StackConfig, read_stack

ROOT = Path(__file__).parent.parent
EXAMPLE_STACKS = {
    path.stem.removeprefix("Pulumi."): path
    for path in sorted([*ROOT.glob("Pulumi.*.yaml"), *ROOT.glob("examples/Pulumi.*.yaml")])
}
REMOVE = object()


def example_config(stack="dev"):
    return dict(read_stack(EXAMPLE_STACKS[stack].parent, stack).values)


def edited(changes=None, base="dev"):
    """`changes` maps paths such as `workers.iowa.index` to a value, or to REMOVE."""
    config = copy.deepcopy(example_config(base) if isinstance(base, str) else base)
    for path, value in (changes or {}).items():
        first, *rest = path.split(".")
        *parents, last = [first if ":" in first else f"gpufleet:{first}", *rest]
        node = config
        for key in parents:
            node = node.setdefault(key, {})
        if value is REMOVE:
            del node[last]
        else:
            node[last] = copy.deepcopy(value)
    return config


def plan_of(changes=None, base="dev"):
    stack = base if isinstance(base, str) else "dev"
    return plan_from_config(StackConfig.from_files(stack, {}, {"config": edited(changes, base)}))


def write_stack(folder, config, stack="dev"):
    path = folder / f"Pulumi.{stack}.yaml"
    path.write_text(yamlio.dump({"config": config}))
    return path


def commit_all(folder):
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.com"]
    for command in (
        ["init"],
        ["add", "--all"],
        [*identity, "commit", "--allow-empty", "--message=test"],
    ):
        subprocess.run(["git", *command], cwd=folder, check=True, capture_output=True)


def h100(capacity="queued", nodes=2, **settings):
    return {"machine": "a3-highgpu-8g", "capacity": capacity, "maxNodes": nodes, **settings}
