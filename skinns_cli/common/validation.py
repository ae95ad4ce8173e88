"""Turning pydantic's errors into one sentence about the user's own keys."""

from collections.abc import Iterator
from typing import Any, get_args

from pydantic import BaseModel, ValidationError

from skinns_cli.common.errors import suggestion


def explain(kind: type[BaseModel], error: ValidationError) -> str:
    problems = error.errors()
    first = next((p for p in problems if p["type"] == "extra_forbidden"), problems[0])
    path, section = _locate(kind, first["loc"])
    if first["type"] == "extra_forbidden":
        unknown = str(first["loc"][-1])
        known = [".".join([*path, key]) for key in _keys(section)]
        key = ".".join([*path, unknown])
        elsewhere = [other for other in _dotted_keys(kind) if other.endswith(f".{unknown}")]
        return f"unknown setting '{key}'. {suggestion(key, elsewhere[:1] or known)}"
    # A union reports one problem for each of its members.
    reasons = [p["msg"] for p in problems if _locate(kind, p["loc"])[0] == path]
    remedy = ", or: ".join(dict.fromkeys(r.removeprefix("Value error, ") for r in reasons))
    if not path or first["type"] == "missing":
        return f"{'.'.join(path)}: {remedy}".removeprefix(": ")
    return f"{'.'.join(path)} is {first['input']!r:.200}. {remedy.rstrip('.')}."


def _locate(kind: type[BaseModel], location: tuple) -> tuple[list[str], type[BaseModel]]:
    """The user's keys in a pydantic location, which also names union members."""
    path = []
    for part in location:
        if part in (keys := _keys(kind)):
            path.append(str(part))
            kind = keys[part] or kind
    return path, kind


def _keys(kind: type[BaseModel]) -> dict[Any, type[BaseModel] | None]:
    return {f.alias or name: _section(f.annotation) for name, f in kind.model_fields.items()}


def _dotted_keys(kind: type[BaseModel]) -> Iterator[str]:
    for key, section in _keys(kind).items():
        yield from (f"{key}.{inner}" for inner in _dotted_keys(section)) if section else [key]


def _section(annotation: Any) -> type[BaseModel] | None:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return annotation
    return next(filter(None, map(_section, get_args(annotation))), None)
