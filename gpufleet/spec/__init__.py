"""The stack config as pydantic models. Rules that span several values live in the plan."""

from gpufleet.spec.fleet import FleetSpec

__all__ = ["FleetSpec"]
