"""Datasets: files, URLs and queries become rows, and rows become cases."""

from evalake.datasets.appending import Added, append_row, append_rows
from evalake.datasets.cases import load_cases
from evalake.datasets.rows import read_rows
from evalake.datasets.source import Row
from evalake.datasets.spec import DatasetSpec

__all__ = ["Added", "DatasetSpec", "Row", "append_row", "append_rows", "load_cases", "read_rows"]
