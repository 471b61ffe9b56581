"""The user's own Python functions, named as `bot.py:reply` or `package.module:reply`."""

import ast
import importlib
import inspect
import sys
import traceback
import warnings
from annotationlib import Format
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout
from functools import lru_cache
from pathlib import Path
from threading import RLock
from types import ModuleType
from typing import Any, NamedTuple

from evalake.errors import SettingError, suggest
from evalake.parsing.files import is_there
from evalake.parsing.text import show
from evalake.records import content_hash

_lock = RLock()
_modules: dict[tuple[Path, str], ModuleType] = {}
_imported: dict[str, tuple[Path, bytes]] = {}
"""The workspace modules that were imported so far: where each was, and what it said."""
_added: set[str] = set()
"""The folders that are on `sys.path` only for them."""


class _Source(NamedTuple):
    file: Path | None
    """None for an installed module."""
    module: str | None
    """The name to import it by. None for a file outside any package."""
    folders: tuple[Path, ...]
    """Where its imports are looked for."""
    function: str


def load_function(reference: str, base_dir: Path) -> Callable[..., Any]:
    """Import the function. Its module is run again only when its source has changed."""
    source = _locate(reference, base_dir)
    try:
        with _lock:
            found: Any = _load(source)
    except (Exception, SystemExit) as error:
        raise SettingError(f"cannot import {reference}: {describe_error(error)}") from None
    for name in source.function.split("."):
        if not hasattr(found, name):
            names = [key for key in dir(found) if key[0] != "_" and callable(getattr(found, key))]
            raise SettingError(f'{reference}: there is no "{name}". {suggest(name, names)}')
        found = getattr(found, name)
    if not callable(found):
        raise SettingError(f"{reference} is not a function")
    return found  # type: ignore[no-any-return]


def source_hash(reference: str, base_dir: Path) -> str:
    """Covers the function's name, its file and the workspace modules that it imports."""
    source = _locate(reference, base_dir)
    return content_hash([source.module, source.function, _fingerprint(source)])


def definition_hash(defined: Any) -> str:
    """Covers the source of a class, function or method's class, or its name when that is lost."""
    defined = type(defined.__self__) if inspect.ismethod(defined) else defined
    try:
        return content_hash(inspect.getsource(defined))
    except OSError, TypeError:
        return content_hash(getattr(defined, "__qualname__", None))


def workspace_sources(reference: str, base_dir: Path) -> list[bytes]:
    """The code of the function's file, and then of the workspace modules that it imports."""
    return [code for _, code in _workspace_modules(_locate(reference, base_dir)).values()]


def workspace_files(reference: str, base_dir: Path) -> list[Path]:
    """Where those are."""
    return [file for file, _ in _workspace_modules(_locate(reference, base_dir)).values()]


def signature_of(function: Callable[..., Any]) -> inspect.Signature:
    """Its annotations may name types that are imported only for a type checker."""
    try:
        return inspect.signature(function, annotation_format=Format.FORWARDREF)
    except Exception as error:
        raise SettingError(
            f"cannot read the function's parameters and annotations: {describe_error(error)}"
        ) from None


def parse_source(code: bytes) -> ast.Module:
    """Without its warnings, which loading it gives once, with the file's name."""
    with warnings.catch_warnings(action="ignore", category=SyntaxWarning):
        return ast.parse(code)


def describe_error(error: BaseException) -> str:
    """An exception from the user's code in one line, with where it was raised."""
    text = f"{type(error).__name__}: {error}".removesuffix(": ")
    frames = traceback.extract_tb(error.__traceback__)
    if not frames or isinstance(error, SyntaxError) or frames[-1].filename.startswith("<frozen"):
        return text
    return f"{text} ({Path(frames[-1].filename).name}, line {frames[-1].lineno})"


def _locate(reference: str, base_dir: Path) -> _Source:
    where, _, function = (part.strip() for part in reference.rpartition(":"))
    if not where or "\0" in where or not all(part.isidentifier() for part in function.split(".")):
        raise SettingError(f'"{reference}" must name a file and a function, as in "bot.py:reply"')
    try:
        return _source_at(where, function, base_dir.resolve())
    except OSError as error:
        raise SettingError(f"cannot read {show(where)}: {error.strerror}") from None


def _source_at(where: str, function: str, base_dir: Path) -> _Source:
    if not where.lower().endswith(".py"):
        return _Source(_find(where, (base_dir,)), where, (base_dir,), function)
    file = (base_dir / where).resolve()
    if not (is_there(file) and file.is_file()):
        hint = suggest(file.name, [each.name for each in file.parent.glob("*.py")])
        raise SettingError(f"there is no file {file}. {hint}")
    root = file.parent
    while (root / "__init__.py").is_file() and root.name.isidentifier():
        root = root.parent
    module = None if root == file.parent else ".".join(file.relative_to(root).with_suffix("").parts)
    return _Source(file, module, tuple(dict.fromkeys((root, file.parent, base_dir))), function)


def _find(module: str, folders: tuple[Path, ...]) -> Path | None:
    for folder in folders:
        stem = folder.joinpath(*module.split("."))
        for file in (stem / "__init__.py", Path(f"{stem}.py")):
            if is_there(file) and file.is_file():
                return file
    return None


def _workspace_modules(source: _Source) -> dict[str, tuple[Path, bytes]]:
    """The file itself (under "" when it is in no package) and all that it imports from nearby."""
    found: dict[str, tuple[Path, bytes]] = {}
    waiting = [(source.module or "", source.file)]
    while waiting:
        name, file = waiting.pop()
        if file is None or name in found:
            continue
        found[name] = (file, file.read_bytes())
        package = name if file.name == "__init__.py" else name.rpartition(".")[0]
        for imported in (package, *_imports(found[name][1], package)):
            parts = imported.split(".") if imported else []
            prefixes = (".".join(parts[: i + 1]) for i in range(len(parts)))
            waiting += [(prefix, _find(prefix, source.folders)) for prefix in prefixes]
    return found


@lru_cache(maxsize=512)
def _imports(code: bytes, package: str) -> tuple[str, ...]:
    try:
        tree = parse_source(code)
    except SyntaxError, ValueError:
        return ()  # Loading it reports the line.
    names = []
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            parent = package.rsplit(".", node.level - 1)[0] if node.level else ""
            names += [".".join(filter(None, (parent, node.module, a.name))) for a in node.names]
    return tuple(dict.fromkeys(names))


def _fingerprint(source: _Source) -> str:
    # Line endings are left out, so that a Windows checkout gives the same hash.
    modules = _workspace_modules(source)
    return content_hash({name: code.replace(b"\r\n", b"\n") for name, (_, code) in modules.items()})


def _load(source: _Source) -> ModuleType:
    if source.file is None:
        with _importing_from(source.folders):
            return importlib.import_module(source.module or "")
    key = (source.file, _fingerprint(source))
    if key not in _modules:
        _forget_stale(_with_folders(_workspace_modules(source)))
        with _importing_from(source.folders):
            _modules[key] = (
                importlib.import_module(source.module) if source.module else _run(source.file)
            )
    return _modules[key]


def _with_folders(modules: dict[str, tuple[Path, bytes]]) -> dict[str, tuple[Path, bytes]]:
    """The modules that have a name, and the packages around them that have no `__init__.py`."""
    found = {name: each for name, each in modules.items() if name}
    for name, (file, _) in modules.items():
        folder = file.parent if file.name == "__init__.py" else file
        while name := name.rpartition(".")[0]:
            folder = folder.parent
            found.setdefault(name, (folder, b""))
    return found


def _forget_stale(wanted: dict[str, tuple[Path, bytes]]) -> None:
    """When a module was edited, or its name now means another file, import them all afresh."""
    if any(_imported.get(name, each) != each for name, each in wanted.items()):
        for name, (file, _) in _imported.items():
            loaded_from = getattr(sys.modules.get(name), "__file__", None)
            if Path(loaded_from).resolve() == file.resolve() if loaded_from else file.is_dir():
                sys.modules.pop(name, None)
        _imported.clear()
    _imported.update(wanted)


def _run(file: Path) -> ModuleType:
    module = ModuleType(f"{file.stem}_{content_hash(str(file), 4)}")
    module.__file__ = str(file)
    sys.modules[module.__name__] = module
    exec(compile(file.read_bytes(), file, "exec"), module.__dict__)
    return module


@contextmanager
def _importing_from(folders: tuple[Path, ...]) -> Iterator[None]:
    names = [str(folder) for folder in folders]
    # Anywhere on the path, another workspace's package would win over one with no `__init__.py`.
    others = [name for name in sys.path if name in _added and name not in names]
    sys.path[:] = [*names, *(name for name in sys.path if name not in others)]
    importlib.invalidate_caches()
    # Cached bytecode misses an edit that keeps the file's size, within the same second.
    before, sys.dont_write_bytecode = sys.dont_write_bytecode, True
    try:
        with redirect_stdout(sys.stderr):
            yield
    finally:
        sys.dont_write_bytecode = before
        # The folders stay, for imports inside functions, but last, where they shadow no library.
        for name in names:
            if name in sys.path:
                sys.path.remove(name)
            if name not in sys.path:
                sys.path.append(name)
                _added.add(name)
        sys.path += [name for name in others if name not in sys.path]
