"""The policy pack. docs/policies.md lists its rules."""

from rules.pack import serve

serve()
