"""The Pulumi program: one fleet, from this stack's config."""

import asyncio

import pulumi

from components import Fleet, plan_from_stack

plan = plan_from_stack()
for name, value in Fleet(plan.name, plan).outputs.items():
    pulumi.export(name, value)

# Lets the registrations start. Otherwise the SDK waits for them in quadratic time.
pulumi.run(lambda: asyncio.sleep(0))
