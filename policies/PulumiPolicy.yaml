description: GPU quota, cost and safety rules for a gpufleet stack
runtime:
  name: python
  options:
    virtualenv: ../.venv
