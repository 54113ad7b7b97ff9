"""How a dynamic provider stops an update with a message and nothing else."""

import sys


def refusal(message: str) -> RuntimeError:
    # Pulumi prints the formatted traceback of whatever a provider raises. This is its own process.
    sys.tracebacklimit = 0
    return RuntimeError(message)
