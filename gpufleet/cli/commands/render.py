"""`gpufleet render`."""

from typing import Annotated

import typer

from gpufleet.cli.common import Stack, load_plan
from gpufleet.errors import BadInputError, suggest


def render(
    cluster: Annotated[str, typer.Option(metavar="NAME", help="`manager`, or a worker.")],
    stack: Stack = None,
) -> None:
    """Print the Kubernetes objects of one cluster as YAML, without secrets. Works offline."""
    from gpufleet import yamlio
    from gpufleet.objects import cluster_objects

    plan = load_plan(stack)
    if cluster not in plan.clusters:
        raise BadInputError(
            f"--cluster {cluster}: no such cluster. {suggest(cluster, plan.clusters)}"
        )
    print(yamlio.dump(*cluster_objects(plan, plan.clusters[cluster])), end="")
