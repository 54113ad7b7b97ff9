"""The files of a new Pulumi project that uses the installed package."""

import json
import os
import sys
from importlib.metadata import distribution
from importlib.util import find_spec
from pathlib import Path

import jinja2

from gpufleet import yamlio
from gpufleet.errors import BadInputError
from gpufleet.plan import plan_from_config
from gpufleet.spec.schema import stack_file_schema
from gpufleet.stackfile import StackConfig

_TEMPLATES = Path(__file__).with_name("templates")


def write_project(folder: Path, project: str, stack: str) -> list[str]:
    """Writes all files or none, and returns their names."""
    files = _render(folder, project, stack)
    settings = yamlio.load_mapping(files[f"Pulumi.{stack}.yaml"], "the new stack")
    plan_from_config(StackConfig.from_files(stack, {}, settings))
    if (folder / ".gitignore").exists():
        del files[".gitignore"]
    if taken := [name for name in files if (folder / name).exists()]:
        raise BadInputError(f"{folder} already has {', '.join(taken)}. Name an empty folder.")
    try:
        for name, text in files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text(text, encoding="utf-8")
    except OSError as error:
        raise BadInputError(f"Cannot write {error.filename}: {error.strerror}.") from None
    return sorted(files)


def _render(folder: Path, project: str, stack: str) -> dict[str, str]:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_TEMPLATES),
        undefined=jinja2.StrictUndefined,
        keep_trailing_newline=True,
    )
    files = {"gpufleet.schema.json": json.dumps(stack_file_schema(), indent=2) + "\n"}
    is_usable = sys.prefix != sys.base_prefix and find_spec("gpufleet.components")
    venv = sys.prefix if is_usable else folder.resolve() / ".venv"
    for template in environment.list_templates(["j2"]):
        name = template.removesuffix(".j2").replace("STACK", stack).replace("DOT", ".")
        files[name] = environment.get_template(template).render(
            project=project,
            requirement=_requirement(),
            virtualenv=os.path.relpath(venv, (folder / Path(template).parent).resolve()),
        )
    return files


def _requirement() -> str:
    """Names the source that this copy came from."""
    installed = distribution("gpufleet")
    origin = json.loads(installed.read_text("direct_url.json") or "{}")
    if vcs := origin.get("vcs_info"):
        return f"gpufleet @ {vcs['vcs']}+{origin['url']}@{vcs['commit_id']}"
    return f"gpufleet @ {origin['url']}" if origin else f"gpufleet=={installed.version}"
