name: gpufleet-bootstrap
description: The state bucket, secrets key and GitHub identities of a gpufleet project
runtime:
  name: python
  options:
    virtualenv: ../.venv
