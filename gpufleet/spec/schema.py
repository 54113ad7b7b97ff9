"""The JSON Schema of a stack file, for editors."""

from typing import Any

from gpufleet.spec.fleet import FleetSpec


def stack_file_schema() -> dict[str, Any]:
    """Stricter than the program about quoted numbers and letter case, and blind to the catalog."""
    fleet = FleetSpec.model_json_schema()
    keys = {
        "gcp:project" if name == "project" else f"gpufleet:{name}": value
        for name, value in fleet["properties"].items()
    }
    config = {
        "type": "object",
        "properties": keys,
        # Pulumi.yaml may supply any key, so none is required here.
        "propertyNames": {"anyOf": [{"enum": list(keys)}, {"not": {"pattern": "^gpufleet:"}}]},
    }
    schema = {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": "A gpufleet stack file",
        "type": "object",
        "properties": {"config": config},
        "$defs": fleet["$defs"],
    }
    return dict(_for_files(schema))


def _for_files(node: Any) -> Any:
    if isinstance(node, list):
        return [_for_files(item) for item in node]
    if not isinstance(node, dict):
        return node
    if node.get("writeOnly"):
        secure = {"type": "object", "required": ["secure"]}
        return {"anyOf": [{"type": "string"}, secure]}
    bounds = {"ge": "minimum", "le": "maximum"}
    return {
        bounds.get(key, key): _for_files(value)
        for key, value in node.items()
        if key != "title" or "$schema" in node
    }
