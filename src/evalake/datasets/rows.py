"""Reading any dataset as rows."""

from collections.abc import Collection, Iterator, Mapping
from itertools import islice
from pathlib import Path, PurePosixPath
from typing import Any

from evalake.datasets.delimited import delimited_rows
from evalake.datasets.documents import json_rows, jsonl_rows, typed_rows, yaml_rows
from evalake.datasets.fields import COMMON_NAMES
from evalake.datasets.markdown import markdown_rows
from evalake.datasets.source import Row, Source
from evalake.datasets.spec import DatasetSpec
from evalake.errors import InputError, suggest
from evalake.parsing.files import is_there
from evalake.parsing.secrets import SECRET_NAME, expand_setting, protect_header, protect_url, redact
from evalake.parsing.text import fold

SUFFIXES = {
    "json": "json",
    "jsonl": "jsonl",
    "ndjson": "jsonl",
    "csv": "csv",
    "tsv": "tsv",
    "tab": "tsv",
    "xlsx": "xlsx",
    "xlsm": "xlsx",
    "xls": "xlsx",
    "ods": "xlsx",
    "yaml": "yaml",
    "yml": "yaml",
    "md": "markdown",
    "markdown": "markdown",
    "parquet": "parquet",
    "sqlite": "sqlite",
    "sqlite3": "sqlite",
    "db": "sqlite",
}
_OPTIONS = {"sheet": ("xlsx",), "query": ("sqlite",), "records_path": ("json", "yaml")}


def read_rows(
    spec: DatasetSpec,
    base_dir: Path,
    variables: Mapping[str, Any] | None = None,
    *,
    columns: Collection[str] = (),
) -> Iterator[Row]:
    """The dataset's rows, as they are read. The `columns` expected help to find a header."""
    wanted = [*columns, spec.id_field, spec.expected_field]
    names = COMMON_NAMES | {fold(name) for name in wanted if name}
    stop = None if spec.limit is None else spec.offset + spec.limit
    return islice(_all_rows(spec, base_dir, variables, names), spec.offset, stop)


def format_of(name: str) -> str | None:
    """The format that a file's suffix promises."""
    return SUFFIXES.get(suffix_of(name)[1:])


def suffix_of(name: str) -> str:
    """In lower case, and before any `.gz`."""
    return PurePosixPath(name.lower().removesuffix(".gz")).suffix


def _all_rows(
    spec: DatasetSpec, base_dir: Path, variables: Mapping[str, Any] | None, names: Collection[str]
) -> Iterator[Row]:
    if spec.url is not None:
        from evalake.datasets.download import download

        protect_url(spec.url, variables)
        for value in spec.headers.values():
            protect_header(value, variables)
        headers = {
            key: expand_setting(value, variables, secret=bool(SECRET_NAME.search(key)))
            for key, value in spec.headers.items()
        }
        with download(expand_setting(spec.url, variables), headers) as (source, served):
            yield from _read(source, spec, names, served)
    elif spec.path is not None:
        yield from _read(locate(expand_setting(spec.path, variables), base_dir), spec, names)
    else:
        yield from typed_rows(spec.records or (), "dataset")


def locate(name: str, base_dir: Path) -> Source:
    try:
        return _locate(name, base_dir)
    except (OSError, RuntimeError) as error:  # the second is for ~ with an unknown user
        cause = getattr(error, "strerror", None) or str(error).rstrip(".")
        raise InputError(f"Cannot read {redact(name)[:200]}: {cause}.") from None


def _locate(name: str, base_dir: Path) -> Source:
    path = base_dir / Path(name).expanduser()
    if not path.exists() and "\\" in name:  # written on Windows
        path = base_dir / name.replace("\\", "/")
    if path.is_dir():
        raise InputError(f"{path} is a folder. Name one file as the dataset.")
    if not is_there(path):
        beside = [each.name for each in path.parent.glob("*") if format_of(each.name)]
        hint = f" {suggest(path.name, beside)}" if beside else ""
        raise InputError(f"Cannot read {path}: there is no such file.{hint}")
    return Source(path, redact(name), gzipped=path.suffix.lower() == ".gz")


def _read(
    source: Source, spec: DatasetSpec, names: Collection[str], served: str | None = None
) -> Iterator[Row]:
    kind = SUFFIXES[spec.format] if spec.format else format_of(source.name) or served
    kind = kind or ("sqlite" if spec.query else None)
    if kind is None:
        raise InputError(
            f"{source.name}: cannot tell its format. Give it a suffix, or set format, to one of: "
            f"{', '.join(dict.fromkeys(SUFFIXES.values()))}."
        )
    for option, kinds in _OPTIONS.items():
        if getattr(spec, option) is not None and kind not in kinds:
            raise InputError(f"{source.name}: {option} is for {' and '.join(kinds)}, not {kind}.")
    match kind:
        case "jsonl":
            return jsonl_rows(source)
        case "json":
            return json_rows(source, spec.records_path, names)
        case "yaml":
            return yaml_rows(source, spec.records_path, names)
        case "csv" | "tsv":
            return delimited_rows(source, "," if kind == "csv" else "\t", names)
        case "markdown":
            return markdown_rows(source, names)
    if source.gzipped:
        raise InputError(f"{source.name}: only text formats can be read packed. Unpack it first.")
    if kind == "xlsx":
        from evalake.datasets.workbooks import workbook_rows

        return workbook_rows(source, spec.sheet, names)
    from evalake.datasets.databases import parquet_rows, sqlite_rows

    if kind == "parquet":
        return parquet_rows(source)
    return sqlite_rows(source, spec.query, spec.params)
