"""Serves Helm charts on loopback, as an OCI registry and as a repository, and counts downloads."""

import base64
import contextlib
import hashlib
import io
import json
import ssl
import tarfile
import tempfile
import threading
from collections import Counter
from collections.abc import Iterator, Mapping
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

from gpufleet import yamlio
from gpufleet.sandbox.clusters.pki import Authority

_MANIFEST_TYPE = "application/vnd.oci.image.manifest.v1+json"
_TOKEN = "a-registry-token"


class ChartServer(ThreadingHTTPServer):
    """Like the large registries, it wants a token even of strangers, and redirects downloads."""

    def __init__(self, folders: Mapping[str, Path]) -> None:
        """`folders` has each chart's source, by its name."""
        super().__init__(("127.0.0.1", 0), _Handler)
        self.host, self.authority = f"127.0.0.1:{self.server_port}", Authority()
        self.downloads: Counter[str] = Counter()
        # USER:PASSWORD. Without it, anybody gets a token.
        self.login: str | None = None
        # False asks for the log-in with each request instead, as small registries do.
        self.gives_tokens = True
        # By chart, and by digest.
        self.manifests: dict[str, bytes] = {}
        self.blobs: dict[str, bytes] = {}
        # The chart of each archive, by digest.
        self.archives: dict[str, str] = {}
        self.index: dict[str, Any] = {"apiVersion": "v1", "entries": {}}
        for name, folder in folders.items():
            self._publish(name, folder)

    def _publish(self, name: str, folder: Path) -> None:
        header = yamlio.load_mapping((folder / "Chart.yaml").read_text(), "Chart.yaml")
        packed = io.BytesIO()
        with tarfile.open(fileobj=packed, mode="w:gz") as archive:
            archive.add(folder, name)
        config = self._add_blob("config.v1+json", json.dumps(header).encode())
        layer = self._add_blob("chart.content.v1.tar+gzip", packed.getvalue())
        manifest = {"schemaVersion": 2, "config": config, "layers": [layer]}
        self.manifests[name], self.archives[layer["digest"]] = json.dumps(manifest).encode(), name
        where = {"urls": [f"files/{layer['digest']}"], "digest": layer["digest"].partition(":")[2]}
        self.index["entries"][name] = [header | where]

    def _add_blob(self, kind: str, content: bytes) -> dict[str, Any]:
        self.blobs[_digest(content)] = content
        media_type = f"application/vnd.cncf.helm.{kind}"
        return {"mediaType": media_type, "digest": _digest(content), "size": len(content)}


@contextlib.contextmanager
def serving(folders: Mapping[str, Path]) -> Iterator[ChartServer]:
    with ChartServer(folders) as server, tempfile.TemporaryDirectory() as keys:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(*server.authority.issue(Path(keys) / "charts", "charts"))
        server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


class _Handler(BaseHTTPRequestHandler):
    server: ChartServer

    def do_GET(self) -> None:
        server, path = self.server, self.path.partition("?")[0]
        *folders, last = path.split("/")
        if path == "/index.yaml":
            self._reply(200, yamlio.dump(server.index).encode())
        elif path == "/token":
            self._give_token()
        elif path.startswith("/files/"):
            if last in server.archives and self.command == "GET":
                server.downloads[server.archives[last]] += 1
            self._reply(200, server.blobs[last])
        elif challenge := self._challenge():
            self._reply(401, b"", {"WWW-Authenticate": challenge})
        elif folders[-1] == "blobs":
            self._reply(307, b"", {"Location": f"https://{server.host}/files/{last}"})
        elif folders[-1] == "manifests" and (manifest := server.manifests.get(folders[-2])):
            headers = {"Content-Type": _MANIFEST_TYPE, "Docker-Content-Digest": _digest(manifest)}
            self._reply(200, manifest, headers)
        else:
            self._reply(404, b"")

    do_HEAD = do_GET

    def _challenge(self) -> str | None:
        """How to log in, for a request that has not."""
        if not self.server.gives_tokens:
            return None if self._has_login() else 'Basic realm="charts"'
        if self.headers["Authorization"] == f"Bearer {_TOKEN}":
            return None
        return f'Bearer realm="https://{self.server.host}/token",service="charts"'

    def _has_login(self) -> bool:
        login = self.server.login
        wanted = login and f"Basic {base64.b64encode(login.encode()).decode()}"
        return not wanted or self.headers["Authorization"] == wanted

    def _give_token(self) -> None:
        if self._has_login():
            self._reply(200, json.dumps({"token": _TOKEN}).encode())
        else:
            self._reply(401, b"")

    def _reply(self, status: int, body: bytes, headers: Mapping[str, str] | None = None) -> None:
        self.send_response(status)
        for name, value in {"Content-Length": str(len(body)), **(headers or {})}.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    def log_message(self, *_: Any) -> None:
        """Requests are not logged."""


def _digest(content: bytes) -> str:
    return f"sha256:{hashlib.sha256(content).hexdigest()}"
