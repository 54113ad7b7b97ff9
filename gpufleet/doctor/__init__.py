"""Says what a real `pulumi up` still lacks, and the command that fixes each."""

from collections.abc import Iterator

from gpufleet.doctor import machine, project, quota
from gpufleet.doctor.finding import Finding
from gpufleet.errors import CannotTellError
from gpufleet.google.api import GoogleApi
from gpufleet.plan import Plan


def examine(plan: Plan) -> Iterator[Finding]:
    on_google = any(cluster.on_gke for cluster in plan.clusters.values())
    yield from machine.programs(on_google)
    yield from machine.pulumi_login()
    if not on_google:
        return
    yield machine.provider_credentials()
    try:
        api = GoogleApi(plan.google.project)
    except CannotTellError as error:
        yield Finding("missing", "Google log-in", str(error), "gcloud auth login")
        return
    yield from project.apis(api, plan)
    yield from project.roles(api, plan)
    yield from quota.accelerators(api, plan)
    yield from quota.compute(api, plan)
