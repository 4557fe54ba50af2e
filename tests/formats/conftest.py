import pytest


@pytest.fixture
def file(tmp_path):
    """Save text or bytes, and return the path."""

    def save(content, name="file.csv"):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return save
