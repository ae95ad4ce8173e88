"""From a YAML file and `--set` overrides to validated settings."""

import copy
import json
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, TypeVar

import yaml
from pydantic import BaseModel, ValidationError
from pydantic_core import to_jsonable_python

from skinns_cli.common.errors import UserError, suggestion
from skinns_cli.common.settings import Settings
from skinns_cli.common.validation import explain

S = TypeVar("S", bound=BaseModel)
Tree = dict[str, Any]

_MAX_BYTES, _MAX_DEPTH, _MAX_VALUES = 2**18, 16, 20_000
_PACKAGE = Path(__file__).parents[1]


class _DecimalLoader(yaml.SafeLoader):
    """Leaves `010` and `1:30` as text. YAML 1.1 would read them as 8 and 90."""

    def construct_number(self, node: yaml.ScalarNode) -> float | str:
        if re.match(r"[-+]?0\w|.*:", node.value):
            return node.value
        is_whole = node.tag.endswith("int")
        return self.construct_yaml_int(node) if is_whole else self.construct_yaml_float(node)


for _tag in ("int", "float"):
    _DecimalLoader.add_constructor(f"tag:yaml.org,2002:{_tag}", _DecimalLoader.construct_number)


def shipped_configs() -> dict[str, Path]:
    # A wheel carries them inside the package, and a checkout beside it.
    folder = next(filter(Path.is_dir, (_PACKAGE / "configs", _PACKAGE.parent / "configs")))
    return {path.name: path for path in sorted(folder.glob("*.yaml"))}


def find_config(name: str) -> Path:
    """A path, or else the name of a shipped config, with or without `.yaml`."""
    if (path := Path(name).expanduser()).is_file():
        return path
    shipped = shipped_configs()
    if found := shipped.get(name) or shipped.get(f"{name}.yaml"):
        return found
    raise UserError(f"--config {name}: no such file or shipped config. {suggestion(name, shipped)}")


def read_config(path: Path) -> Tree:
    if path.stat().st_size > _MAX_BYTES:
        raise UserError(f"{path}: a config may have at most {_MAX_BYTES} bytes. Is this data?")
    tree = _parse(path.read_bytes(), str(path))
    if not isinstance(tree, dict):
        raise UserError(f"{path}: expected lines of `key: value`, such as `data: simulated`.")
    return tree


def parse_assignments(assignments: Iterable[str]) -> Tree:
    """`--set a.b=1` as {"a.b": 1}."""
    changes = {}
    for assignment in assignments:
        key, equals, text = assignment.partition("=")
        if not equals or not key.strip():
            raise UserError(f"--set {assignment}: write key=value, such as training.steps=1000.")
        changes[key.strip()] = _parse(text, f"--set {key}")
    return changes


def overridden(tree: Mapping[str, Any], changes: Mapping[str, Any]) -> Tree:
    """A copy of `tree` with the changes, whose keys may be dotted, merged into it."""
    result = copy.deepcopy(dict(tree))
    for key, value in changes.items():
        head, _, rest = str(key).partition(".")
        nested = {rest: value} if rest else value
        if isinstance(nested, dict) and nested and (rest or isinstance(result.get(head), dict)):
            current = result.get(head)
            # `data: DIR` is short for `data: {source: DIR}`.
            section = {"source": current} if isinstance(current, str) else current
            result[head] = overridden(section if isinstance(section, dict) else {}, nested)
        else:
            result[head] = value
    return result


def changed(kind: type[Settings], stored: Mapping[str, Any], changes: Mapping[str, Any]) -> Tree:
    """`overridden` for a tree that lists every setting, not only those that a user wrote."""
    return overridden(kind.inherited(stored, overridden({}, changes)), changes)


def validated(kind: type[S], tree: Mapping[str, Any], origin: str) -> S:
    try:
        return kind.model_validate(tree)
    except ValidationError as error:
        raise UserError(f"{origin}: {explain(kind, error)}") from None


def with_absolute_paths(settings: S, beside: Path | None = None) -> S:
    """Relative paths are looked for beside the config, and else start where the command runs."""

    def absolute(value: Any) -> Any:
        if isinstance(value, Path):
            path = value.expanduser()
            return (beside / path if beside and (beside / path).exists() else path).resolve()
        if isinstance(value, BaseModel):
            changed = {name: new for name, old in value if (new := absolute(old)) != old}
            return value.model_copy(update=changed)
        if isinstance(value, dict):
            return {name: absolute(item) for name, item in value.items()}
        return type(value)(map(absolute, value)) if isinstance(value, list | tuple) else value

    return absolute(settings)


def described(settings: BaseModel, prefix: str = "") -> Iterator[Tree]:
    """Each setting by dotted key: its value, its meaning, and whose choice the default is."""
    for name, field in type(settings).model_fields.items():
        value, key = getattr(settings, name), prefix + (field.alias or name)
        if isinstance(value, BaseModel):
            yield from described(value, f"{key}.")
            continue
        extra = field.json_schema_extra if isinstance(field.json_schema_extra, dict) else {}
        plain = to_jsonable_python(value, by_alias=True)
        yield {
            "key": key,
            "value": as_text(plain),
            "source": extra.get("source", "our choice"),
            "description": field.description or "",
            "default": value == field.default,
        }


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _parse(text: str | bytes, origin: str) -> Any:
    try:
        depth = 0
        for event in yaml.parse(text, yaml.SafeLoader):
            depth += isinstance(event, yaml.CollectionStartEvent)
            depth -= isinstance(event, yaml.CollectionEndEvent)
            if depth > _MAX_DEPTH:
                raise UserError(f"{origin}: nested more than {_MAX_DEPTH} levels deep.")
        _check_nodes(yaml.compose(text, yaml.SafeLoader), origin)
        return yaml.load(text, _DecimalLoader)
    except (yaml.YAMLError, ValueError) as error:
        raise UserError(f"{origin}: not valid YAML. {error}") from None


def _check_nodes(root: yaml.Node | None, origin: str) -> None:
    """Refuse aliases that expand without end, and repeated keys, of which YAML keeps the last."""
    nodes = [root]
    for node in nodes:
        if len(nodes) > _MAX_VALUES:
            raise UserError(f"{origin}: holds more than {_MAX_VALUES} values.")
        if isinstance(node, yaml.SequenceNode):
            nodes.extend(node.value)
        elif isinstance(node, yaml.MappingNode):
            seen = set()
            for key, value in node.value:
                if isinstance(key, yaml.ScalarNode) and key.value in seen:
                    line = key.start_mark.line + 1
                    raise UserError(f"{origin}, line {line}: '{key.value}' is set twice. Keep one.")
                seen.add(key.value if isinstance(key, yaml.ScalarNode) else None)
                nodes.append(value)
