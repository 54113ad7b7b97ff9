"""`gpufleet doctor`."""

from dataclasses import asdict

import typer

from gpufleet.cli.common import AsJson, Stack, load_plan, print_json


def doctor(stack: Stack = None, as_json: AsJson = False) -> None:
    """Say what a real `pulumi up` still lacks, with the command that fixes each."""
    from gpufleet.doctor import examine

    findings = list(dict.fromkeys(examine(load_plan(stack))))
    if as_json:
        print_json({"schemaVersion": 1, "findings": [asdict(finding) for finding in findings]})
    else:
        for finding in findings:
            print(f"{finding.state:8} {finding.subject}{finding.detail and ': '}{finding.detail}")
            if finding.fix:
                print(f"{'':8} $ {finding.fix}")
    states = {finding.state for finding in findings}
    raise typer.Exit(1 if "missing" in states else 3 if "unknown" in states else 0)
