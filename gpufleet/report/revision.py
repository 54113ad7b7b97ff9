"""Reads a stack's config as it was at a git revision, without touching the working tree."""

import posixpath
import subprocess
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from gpufleet import yamlio
from gpufleet.errors import BadInputError, CannotTellError, show
from gpufleet.stackfile import StackConfig


@dataclass(frozen=True)
class Revision:
    ref: str
    commit: str
    folder: Path
    # From the top of the repository to the folder.
    prefix: str

    @classmethod
    def find(cls, folder: Path, ref: str) -> "Revision":
        if not ref or ref.startswith("-"):  # git would take it for an option
            raise BadInputError(
                f"--against = {show(ref)}: not a git revision. Name one, such as origin/main."
            )
        where = _git(folder, "rev-parse", "--show-prefix")
        if where.returncode:
            reason = where.stderr.decode(errors="replace").strip()
            raise BadInputError(
                f"--against needs a git checkout, and in {folder.resolve()} git says: {reason}"
            )
        # In two steps, since a suffix would become part of the pattern in `:/message`.
        found = _git(folder, "rev-parse", "--verify", "--quiet", ref).stdout.decode().strip()
        commit = _git(folder, "rev-parse", "--verify", "--quiet", f"{found}^{{commit}}")
        sha = commit.stdout.decode().strip()
        if commit.returncode or not sha.isalnum():
            raise BadInputError(
                f"--against = {show(ref)}: no such commit here. Check the name, or `git fetch` "
                "it: a shallow clone has no history."
            )
        return cls(ref, sha, folder, where.stdout.decode(errors="surrogateescape").rstrip("\n"))

    def read_stack(self, stack: str) -> StackConfig | None:
        """None if the stack had no file then."""
        project = self._read("Pulumi") or {}
        settings = self._read(
            posixpath.join(str(project.get("stackConfigDir", "")), f"Pulumi.{stack}")
        )
        return None if settings is None else StackConfig.from_files(stack, project, settings)

    def _read(self, stem: str) -> dict[str, Any] | None:
        for suffix in (".yaml", ".yml"):
            path = posixpath.normpath(posixpath.join(self.prefix, stem + suffix))
            request = f"{self.commit}:{path}\n".encode(errors="surrogateescape")
            reply = _git(self.folder, "cat-file", "--batch", "--follow-symlinks", stdin=request)
            header, _, body = reply.stdout.partition(b"\n")
            if header.endswith(b" missing"):
                continue
            if header.split()[1:2] != [b"blob"]:
                raise BadInputError(f"{path} is not a file inside the repository.")
            return yamlio.load_mapping(yamlio.decode(body[:-1], path), path)
        return None


def _git(folder: Path, *arguments: str, stdin: bytes = b"") -> subprocess.CompletedProcess[bytes]:
    try:
        return subprocess.run(["git", *arguments], cwd=folder, input=stdin, capture_output=True)
    except FileNotFoundError:
        raise CannotTellError("--against needs git, which is not on PATH.") from None
