# The same program, with the example stacks of this folder.
name: gpufleet
description: Example fleets
main: ..
runtime:
  name: python
  options:
    virtualenv: ../.venv
config:
  pulumi:disable-default-providers:
    value: [kubernetes]
