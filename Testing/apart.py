"""A fixture for tests of DICOM outlines, which import it."""

import pytest


@pytest.fixture(name="tmp_path")
def tmp_path_without_neighbours(tmp_path):
    """An outline's series is sought in the neighbouring folders, where other tests leave series with the same UID."""
    (tmp_path / "files").mkdir()
    return tmp_path / "files"
