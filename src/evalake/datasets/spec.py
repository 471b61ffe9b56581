"""The `dataset` setting."""

from typing import Annotated, Any, Literal

from msgspec import Meta, Struct
from msgspec.structs import replace

from evalake.parsing.settings import build
from evalake.parsing.text import fold

Format = Literal[
    "json", "jsonl", "ndjson", "csv", "tsv", "xlsx", "yaml", "markdown", "md", "parquet", "sqlite"
]


class DatasetSpec(Struct, kw_only=True, frozen=True):
    """Where rows come from: exactly one of `path`, `url` and `records`."""

    path: str | None = None
    url: str | None = None
    records: list[Any] | None = None
    format: Format | None = None
    """By default the suffix decides."""
    headers: dict[str, str] = {}
    """Sent with the request for `url`."""
    sheet: str | None = None
    query: str | None = None
    params: list[Any] | dict[str, Any] | None = None
    records_path: str | None = None
    """A JSONPath to the records of a JSON or YAML document."""
    id_field: str | None = None
    expected_field: str | None = None
    limit: Annotated[int, Meta(ge=1)] | None = None
    offset: Annotated[int, Meta(ge=0)] = 0

    def __post_init__(self) -> None:
        if [self.path, self.url, self.records].count(None) != 2:
            raise ValueError("give exactly one of path, url and records")

    @classmethod
    def of(cls, setting: Any) -> DatasetSpec:
        """From the setting as loaded: a path, a URL, a list of records, or keys and values."""
        if isinstance(setting, cls):
            return setting
        if isinstance(setting, str):
            is_url = setting.lower().startswith(("http://", "https://"))
            return cls(url=setting) if is_url else cls(path=setting)
        if isinstance(setting, list):
            return cls(records=setting)
        spec = build(cls, setting)
        # `build` settles numbers such as 1.50, which a cell must keep as typed.
        typed = [value for key, value in setting.items() if fold(key) == "records"]
        return replace(spec, records=typed[0]) if typed and isinstance(typed[0], list) else spec
