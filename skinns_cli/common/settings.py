"""The base of every settings class, and where each default comes from."""

import hashlib
import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, ClassVar, get_args

from pydantic import BaseModel, ConfigDict, Field, ValidationInfo, field_validator, model_validator


class Settings(BaseModel):
    """Immutable, and strict about unknown keys. Paths are declared as `Path`."""

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        allow_inf_nan=False,
        validate_by_name=True,
        serialize_by_alias=True,
    )

    @classmethod
    def inherited(cls, stored: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
        """What nested `changes` inherit from the `stored` settings. A section may withhold keys."""
        kept = dict(stored)
        for name, field in cls.model_fields.items():
            section, parts = field.annotation, (stored.get(name), changes.get(name))
            is_section = isinstance(section, type) and issubclass(section, Settings)
            if is_section and all(isinstance(part, Mapping) for part in parts):
                kept[name] = section.inherited(*parts)  # type: ignore[union-attr]
        return kept

    @field_validator("*", mode="before")
    @classmethod
    def _in_any_letter_case(cls, value: Any, info: ValidationInfo) -> Any:
        allowed = list(_leaves(cls.model_fields[str(info.field_name)].annotation))
        if not isinstance(value, str) or Path in allowed:
            return value
        words = {word.lower(): word for word in allowed if isinstance(word, str)}
        return words.get(value.lower(), value)


def _leaves(annotation: Any) -> Iterator[Any]:
    """The plain types and literal values that an annotation is made of."""
    for part in get_args(annotation):
        yield from _leaves(part) if get_args(part) else [part]


class ShorthandSettings(Settings):
    """A section for which a bare string can stand. It is then the value of `main_key`."""

    main_key: ClassVar[str] = "source"

    @model_validator(mode="before")
    @classmethod
    def _from_shorthand(cls, value: Any) -> Any:
        return {cls.main_key: value} if isinstance(value, str | Path) else value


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


def paths_in(tree: Any) -> Iterator[Path]:
    """Every path among dumped settings."""
    if isinstance(tree, Path):
        yield tree
    elif isinstance(tree, dict | list | tuple):
        for branch in tree.values() if isinstance(tree, dict) else tree:
            yield from paths_in(branch)


def comma_separated(value: Any) -> Any:
    """Lets a setting that is a list be given as one text, such as `a,b`."""
    return [part.strip() for part in value.split(",")] if isinstance(value, str) else value
