"""A module per command: a function of the same name, or a Typer `app` of subcommands."""
