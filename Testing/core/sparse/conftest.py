import pytest

import braintumorseg as bts
from braintumorseg.images.phantom import make_phantom


@pytest.fixture(scope="session")
def phantom():
    return make_phantom(seed=11, spacing=2.0)


@pytest.fixture(scope="session")
def result(phantom):
    return bts.segment(**phantom.scans)
