"""Running a user's Python file, which may import the modules beside it."""

import ast
import importlib
import runpy
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from skinns_cli.common.errors import UserError
from skinns_cli.common.files import file_hash
from skinns_cli.common.settings import fingerprint

_MODULE = "skinns_user_file"


@dataclass(frozen=True)
class UserFile:
    """A user's file, and the hash that it and its helper modules had when it was read."""

    path: Path
    hash: str

    @staticmethod
    def read(path: Path) -> "UserFile":
        own, helpers = file_hash(path), [file_hash(helper) for helper in helper_files(path)]
        return UserFile(path, fingerprint(own, helpers) if helpers else own)

    def classes(self) -> list[type]:
        """Run the file, and return the classes that it defines."""
        if not self.path.is_file() or UserFile.read(self.path) != self:
            raise UserError("it has changed since these fits were planned. Run `skinns roll`.")
        # A helper may have been edited since it was imported, or be another folder's namesake.
        folder = self.path.parent
        names = {helper.relative_to(folder).parts[0] for helper in helper_files(self.path)}
        for module in [m for m in sys.modules if {(top := m.split(".")[0]), f"{top}.py"} & names]:
            del sys.modules[module]
        importlib.invalidate_caches()
        sys.path.insert(0, str(folder))
        # Python trusts cached bytecode after an edit of the same size within the same second.
        wrote, sys.dont_write_bytecode = sys.dont_write_bytecode, True
        try:
            defined = runpy.run_path(str(self.path), run_name=_MODULE).values()
        finally:
            sys.dont_write_bytecode = wrote
            # It stays for imports inside functions, but last, where it hides no library.
            sys.path.remove(str(folder))
            sys.path += {str(folder)}.difference(sys.path)
        return [
            found for found in defined if isinstance(found, type) and found.__module__ == _MODULE
        ]

    @contextmanager
    def explained(self) -> Iterator[None]:
        """Turn whatever the user's code raises into one message with the file and the line."""
        try:
            yield
        except UserError as error:
            raise UserError(f"{self.path}: {error}") from error
        except (Exception, SystemExit) as error:
            own = {str(path) for path in (self.path, *helper_files(self.path))}
            frames = [f for f in traceback.extract_tb(error.__traceback__) if f.filename in own]
            place = f"{frames[-1].filename}, line {frames[-1].lineno}" if frames else self.path
            raise UserError(f"{place}: {type(error).__name__}: {error}") from error


def helper_files(path: Path) -> list[Path]:
    """The modules in the file's folder that it imports, directly or through each other."""
    found = [path]
    for importer in found:
        for module in _imported(importer, path.parent):
            files = (module.with_name(f"{module.name}.py"), module / "__init__.py")
            found += [file for file in files if file.is_file() and file not in found]
    return found[1:]


def _imported(importer: Path, folder: Path) -> Iterator[Path]:
    """Where each module that `importer` names would lie, if it were under `folder`."""
    try:
        nodes = list(ast.walk(ast.parse(importer.read_bytes())))
    except (SyntaxError, ValueError):
        return  # running the file reports it
    for node in nodes:
        if isinstance(node, ast.Import | ast.ImportFrom):
            level, package = getattr(node, "level", 0), getattr(node, "module", None) or ""
            base = importer.parents[level - 1] if level else folder
            for alias in node.names:
                parts = f"{package}.{alias.name}".strip(".").split(".")
                if parts[0] != "skinns_cli":
                    yield from (base.joinpath(*parts[: n + 1]) for n in range(len(parts)))
