"""The base of every settings class, and where each default comes from."""

import hashlib
import json
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict, Field, model_validator


class Settings(BaseModel):
    """Immutable, and strict about unknown keys. Paths are declared as `Path`."""

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        allow_inf_nan=False,
        validate_by_name=True,
        serialize_by_alias=True,
    )


class SourceSettings(Settings):
    """A section with a `source`, for which a bare string can stand."""

    @model_validator(mode="before")
    @classmethod
    def _from_source(cls, value: Any) -> Any:
        return {"source": value} if isinstance(value, str | Path) else value


def paper(default: Any, description: str, **constraints: Any) -> Any:
    """A setting whose default the paper states."""
    return _setting("paper", default, description, constraints)


def choice(default: Any, description: str, **constraints: Any) -> Any:
    """A setting on which the paper is silent, or which we correct."""
    return _setting("our choice", default, description, constraints)


def _setting(source: str, default: Any, description: str, constraints: dict[str, Any]) -> Any:
    return Field(
        default, description=description, json_schema_extra={"source": source}, **constraints
    )


def fingerprint(*parts: Any) -> str:
    """A short, stable hash of settings and plain values."""

    def plain(value: Any) -> Any:
        return value.model_dump(mode="json") if isinstance(value, BaseModel) else str(value)

    text = json.dumps(parts, sort_keys=True, default=plain)
    return hashlib.sha256(text.encode()).hexdigest()[:16]
