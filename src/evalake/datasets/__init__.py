"""Datasets: files, URLs and queries become rows, and rows become cases."""

from evalake.datasets.cases import load_cases
from evalake.datasets.rows import read_rows
from evalake.datasets.source import Row
from evalake.datasets.spec import DatasetSpec

__all__ = ["DatasetSpec", "Row", "load_cases", "read_rows"]
