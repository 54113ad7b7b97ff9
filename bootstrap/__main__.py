"""The Pulumi program that comes before any fleet. See docs/first-deployment.md."""

import pulumi

from components import bootstrap_from_stack

for name, value in bootstrap_from_stack().outputs.items():
    pulumi.export(name, value)
