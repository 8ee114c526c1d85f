import pytest

from tests.ingest.harness import IngestHarness


@pytest.fixture
def harness(tmp_path) -> IngestHarness:
    return IngestHarness(tmp_path)
