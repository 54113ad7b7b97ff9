"""`gpufleet recover`."""

import json
import shlex
import subprocess
from pathlib import Path

from gpufleet.cli.common import Stack
from gpufleet.errors import CannotTellError


def recover(stack: Stack = None) -> None:
    """After a killed `pulumi up` and `pulumi cancel`: settle what it left half done."""
    from gpufleet.recovery import settle
    from gpufleet.stackfile import stack_name

    stack = stack or stack_name(Path(), None)
    state = json.loads(_pulumi(stack, "export", "--show-secrets"))
    notes = settle(state["deployment"])
    if notes:
        _pulumi(stack, "import", given=json.dumps(state))  # the secrets never touch a file
    print(*notes or ["No operation was pending."], sep="\n")
    print(f"Now run: pulumi up --refresh --stack {shlex.quote(stack)}")


def _pulumi(stack: str, *arguments: str, given: str = "") -> str:
    command = ["pulumi", "stack", *arguments, f"--stack={stack}", "--non-interactive"]
    try:
        done = subprocess.run(command, input=given, capture_output=True, text=True)
    except FileNotFoundError:
        raise CannotTellError("This needs pulumi, which is not on PATH.") from None
    if done.returncode:
        raise CannotTellError(f"pulumi stack {arguments[0]} failed: {done.stderr.strip()}")
    return done.stdout
