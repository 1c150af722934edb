import pytest

from tests.support import require_encoder


@pytest.fixture(scope="session")
def encoder():
    return require_encoder()
