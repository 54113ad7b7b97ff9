"""The rules, as plain functions of a stack and its limits. Only `pack` needs the Pulumi SDK."""
