import pytest


@pytest.fixture(autouse=True)
def vault_file(tmp_path, monkeypatch):
    path = tmp_path / "config" / "vault.json"
    monkeypatch.setenv("EVALAKE_VAULT", str(path))
    return path
