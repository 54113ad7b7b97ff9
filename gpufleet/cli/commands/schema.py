"""`gpufleet schema`."""

from gpufleet.cli.common import print_json


def schema() -> None:
    """Print the JSON Schema of a stack file, for editors."""
    from gpufleet.spec.schema import stack_file_schema

    print_json(stack_file_schema())
