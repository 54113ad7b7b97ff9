"""Each chart is downloaded once, and whatever goes wrong with that is left to Helm."""

import base64
import json
import tarfile
from pathlib import Path

import pulumi
import pytest

from benchmarks.chart_server import serving
from components import chart_downloads
from components.chart_downloads import downloaded
from gpufleet.plan.model import Chart


@pytest.fixture
def warnings(monkeypatch):
    logged = []
    monkeypatch.setattr(pulumi.log, "warn", logged.append)
    return logged


@pytest.fixture
def server(tmp_path, monkeypatch):
    source = tmp_path / "source"
    source.mkdir()
    (source / "Chart.yaml").write_text("apiVersion: v2\nname: kueue\nversion: v1.10.0\n")
    with serving({"kueue": source}) as server:
        (tmp_path / "ca.crt").write_bytes(server.authority.pem)
        monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.crt"))
        monkeypatch.setenv("HOME", str(tmp_path))
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        monkeypatch.chdir(tmp_path)
        monkeypatch.setattr(chart_downloads, "running_engine", object)
        downloaded.cache_clear()
        yield server
        downloaded.cache_clear()


def chart_at(server, scheme, name="kueue", version="1.10.0"):
    path = f"/charts/{name}" if scheme == "oci" else ""
    return Chart(name, f"{scheme}://{server.host}{path}", version, "", "kueue-system")


both_sources = pytest.mark.parametrize("scheme", ["oci", "https"])


@both_sources
def test_many_releases_share_one_download_at_a_relative_path(server, scheme, warnings):
    (location,) = {downloaded(chart_at(server, scheme)).location for _ in range(3)}
    assert (server.downloads, warnings) == ({"kueue": 1}, [])
    assert location.startswith("./.charts/") and location.endswith("/kueue-1.10.0.tgz")
    with tarfile.open(location) as archive:
        assert "kueue/Chart.yaml" in archive.getnames()
    assert Path(".charts/.gitignore").read_text() == "*\n"


def test_a_file_left_by_an_earlier_run_is_not_trusted(server):
    file = Path(downloaded(chart_at(server, "oci")).location)
    published = file.read_bytes()
    file.write_text("something else")
    downloaded.cache_clear()
    downloaded(chart_at(server, "oci"))
    assert file.read_bytes() == published


@both_sources
def test_an_archive_with_another_digest_is_left_to_helm(server, scheme, warnings):
    (digest,) = server.archives
    server.blobs[digest] = b"something else"
    assert downloaded(chart_at(server, scheme)) == chart_at(server, scheme)
    assert "published digest" in warnings[0]
    assert not Path(".charts").exists()


@both_sources
def test_a_missing_chart_is_left_to_helm(server, scheme, warnings):
    missing = chart_at(server, scheme, "other")
    assert (downloaded(missing), len(warnings)) == (missing, 1)


@pytest.mark.parametrize("gives_tokens", [True, False], ids=["by token", "with each request"])
def test_a_private_registry_takes_dockers_log_in(server, warnings, gives_tokens):
    server.gives_tokens = gives_tokens
    server.login, chart = "user:secret", chart_at(server, "oci")
    assert (downloaded(chart), len(warnings)) == (chart, 1)
    Path(".docker").mkdir()
    entry = {"auth": base64.b64encode(b"user:secret").decode()}
    Path(".docker/config.json").write_text(json.dumps({"auths": {server.host: entry}}))
    downloaded.cache_clear()
    assert downloaded(chart).source == "folder"


def test_nothing_is_downloaded_without_an_engine(server, monkeypatch):
    monkeypatch.setattr(chart_downloads, "running_engine", lambda: None)
    assert downloaded(chart_at(server, "oci")) == chart_at(server, "oci")
    assert server.downloads == {}
