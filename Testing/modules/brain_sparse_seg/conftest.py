import pytest

import braintumorseg as bts
from brain_sparse_panel.scans import add_scans
from braintumorseg.images.cases import Case
from braintumorseg.images.phantom import make_phantom


@pytest.fixture(scope="session")
def phantom():
    return make_phantom(spacing=2.0)


@pytest.fixture(scope="session")
def quick_model(phantom, tmp_path_factory):
    """Knows the phantom well and runs several times faster than the model that ships."""
    path = tmp_path_factory.mktemp("models") / "quick.btsmodel"
    bts.train([Case("phantom", dict(phantom.scans), phantom.labels)], effort=0.01, voxel_size=2, name="Quick").save(
        path
    )
    return str(path)


@pytest.fixture
def panel(desktop):
    return desktop.open("BrainSparseSeg")


@pytest.fixture
def loaded(desktop, panel, phantom, quick_model):
    """The phantom's volumes, chosen in the panel."""
    panel.settings["model"] = quick_model
    scans = add_scans("Phantom", phantom.scans)
    desktop.wait_until(lambda: panel.ui.applyButton.enabled)
    return scans


@pytest.fixture
def result(desktop, panel, loaded):
    desktop.click(panel, panel.ui.applyButton)
    assert not panel.status.failed, panel.status.text
    return panel.settings.node("result")
