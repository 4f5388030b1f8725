import pytest

from faultstream.offline.readers.options import ReadOptions
from faultstream.offline.readers.search import find_recordings, registered_readers


@pytest.fixture(scope="session")
def read(tmp_path_factory):
    """Save some text or bytes as a file, and read it as `replay` would."""
    folder, readers = tmp_path_factory.mktemp("input"), registered_readers()

    def read(content, name="export.csv", **options):
        path = folder / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        (found,) = find_recordings([path], readers)
        return found.read(ReadOptions(**options))

    return read


@pytest.fixture
def lay_out(tmp_path):
    """Write files, given by their paths within one folder, and return that folder."""

    def lay_out(files):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text, encoding="utf-8")
        return tmp_path

    return lay_out
