"""Options and output helpers that the commands share."""

from __future__ import annotations

import json
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

if TYPE_CHECKING:
    from gpufleet.plan import Plan

Stack = Annotated[
    str | None,
    typer.Option("--stack", "-s", metavar="NAME", help="Reads Pulumi.NAME.yaml in this folder."),
]
Team = Annotated[str, typer.Option("--namespace", "-n", metavar="TEAM", help="The job's team.")]
JobReference = Annotated[str, typer.Argument(metavar="KIND/NAME", help="Such as jobset/finetune.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON instead of tables.")]


def load_plan(stack: str | None) -> Plan:
    from gpufleet.plan import plan_from_config
    from gpufleet.stackfile import read_stack

    return plan_from_config(read_stack(Path(), stack))


def print_json(data: Any) -> None:
    print(json.dumps(data, indent=2))


def print_table(columns: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Cells are never read as markup, and are never cut when the output is piped."""
    from rich import box
    from rich.console import Console
    from rich.table import Table

    cells = [list(row) for row in rows]
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for place, column in enumerate(columns):
        numeric = all(isinstance(row[place], int) for row in cells)
        table.add_column(column, justify="right" if numeric else "left", overflow="fold")
    for row in cells:
        table.add_row(*map(str, row))
    width = None if sys.stdout.isatty() else 200
    Console(markup=False, emoji=False, highlight=False, width=width).print(table, "")
