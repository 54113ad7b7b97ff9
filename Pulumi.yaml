name: gpufleet
description: A multi-region GPU batch platform on GKE
runtime:
  name: python
  options:
    virtualenv: .venv
config:
  # An object without a provider of its own would land in the current kubectl context.
  pulumi:disable-default-providers:
    value: [kubernetes]
