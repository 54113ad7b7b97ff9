"""`gpufleet sandbox`."""

import typer

app = typer.Typer(help="Rehearse a stack on this machine.", no_args_is_help=True)
