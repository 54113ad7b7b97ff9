"""The real provider reads a private OCI registry through a Docker credential helper.

That is what `gcloud auth configure-docker` sets up. The registry is on loopback, and no cluster or
sandbox runs.
"""

import json
from importlib.metadata import version

import pytest

from benchmarks.chart_server import serving
from gpufleet import yamlio
from gpufleet.objects.base import manifest
from gpufleet.sandbox.tools import pinned
from tests.real_engine import RealEngine

pytestmark = pytest.mark.soak

HEADER = {"apiVersion": "v2", "name": "jobset", "version": "1.0.0"}
CRD = manifest("v1", "CustomResourceDefinition", "jobsets.jobset.x-k8s.io", spec={"group": "ours"})
# The two ways in which a fleet reads a chart.
PROGRAM = """
import pulumi
from gpufleet.components.charts import install
from gpufleet.components.crds import ChartCrds
from gpufleet.components.handle import ClusterHandle, kubernetes_provider
from gpufleet.plan.model import Chart

chart = Chart("jobset", "oci://{host}/mirror/jobset", "1.0.0", "", "jobset-system")
if {crds}:
    pulumi.export("crds", ChartCrds("fleet").of(chart))
else:
    parent = pulumi.ComponentResource("test:index:Fleet", "fleet")
    kubeconfig = '{{"apiVersion": "v1", "kind": "Config"}}'
    provider = kubernetes_provider("nowhere", kubeconfig, "nowhere", parent)
    handle = ClusterHandle(provider, kubeconfig, "", "", "nowhere")
    install("jobset", chart, {{}}, handle, parent, [])
"""


@pytest.fixture
def host(tmp_path):
    chart = tmp_path / "jobset"
    (chart / "crds").mkdir(parents=True)
    (chart / "Chart.yaml").write_text(yamlio.dump(HEADER))
    (chart / "crds/jobsets.yaml").write_text(yamlio.dump(CRD))
    with serving({"jobset": chart}) as server:
        server.login, server.gives_tokens = "user:token", False
        (tmp_path / "ca.crt").write_bytes(server.authority.pem)
        yield server.host


@pytest.mark.parametrize("crds", [False, True], ids=["a release", "its CRDs"])
def test_a_preview_needs_the_helper_and_nothing_more(tmp_path, host, crds):
    engine = RealEngine(tmp_path, PROGRAM.format(host=host, crds=crds), "")
    engine.env["SSL_CERT_FILE"] = str(tmp_path / "ca.crt")
    plugin = tmp_path / f"pulumi/plugins/resource-kubernetes-v{version('pulumi-kubernetes')}"
    plugin.mkdir(parents=True)
    program = "pulumi-resource-kubernetes"
    (plugin / program).symlink_to(pinned.PROVIDER.install() / program)

    refused = engine.pulumi("preview")
    assert refused.returncode != 0
    assert "credential" in refused.stdout, refused.stdout

    helper = tmp_path / "bin" / "docker-credential-mirror"
    helper.write_text("""#!/bin/sh\necho '{"Username": "user", "Secret": "token"}'\n""")
    helper.chmod(0o755)
    (tmp_path / ".docker").mkdir()
    (tmp_path / ".docker/config.json").write_text(json.dumps({"credHelpers": {host: "mirror"}}))
    allowed = engine.pulumi("preview")
    assert allowed.returncode == 0, allowed.stdout
    assert ("ours" if crds else "helm.sh/v3:Release") in allowed.stdout
