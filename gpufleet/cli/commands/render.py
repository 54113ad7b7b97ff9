"""`gpufleet render`."""

from typing import Annotated

import typer

from gpufleet.cli.common import Stack, load_plan
from gpufleet.errors import BadInputError, suggest


def render(
    cluster: Annotated[str, typer.Option(metavar="NAME", help="`manager`, or a worker.")],
    stack: Stack = None,
    only_config: Annotated[
        bool, typer.Option("--kueue-config", help="Print what its Kueue must be configured with.")
    ] = False,
) -> None:
    """Print the Kubernetes objects of one cluster as YAML, without secrets. Works offline."""
    from gpufleet import yamlio
    from gpufleet.objects import cluster_objects
    from gpufleet.objects.kueue_config import kueue_config

    plan = load_plan(stack)
    if cluster not in plan.clusters:
        raise BadInputError(
            f"--cluster {cluster}: no such cluster. {suggest(cluster, plan.clusters)}"
        )
    found = plan.clusters[cluster]
    objects = [kueue_config(plan, found)] if only_config else cluster_objects(plan, found)
    print(yamlio.dump(*objects), end="")
