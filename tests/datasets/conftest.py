import pytest

from evalake.datasets import DatasetSpec, load_cases


@pytest.fixture
def load(tmp_path):
    """Load the file `name`, after writing `content` to it when that is given."""

    def load(name, content=None, inputs=(), **options):
        if content is not None:
            (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return load_cases(DatasetSpec(path=name, **options), tmp_path, input_names=inputs)

    return load
