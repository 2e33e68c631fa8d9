"""Real data for the tests: ../shared/data, or the folder that BRAINTUMORSEG_DATA names."""

import os
import subprocess
import sys
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def shared_data():
    folder = Path(os.environ.get("BRAINTUMORSEG_DATA") or Path(__file__).resolve().parents[2] / "shared" / "data")
    if not (folder / "unpack.py").is_file():
        stop = pytest.fail if os.environ.get("CI") else pytest.skip
        stop(f"No real data in {folder}; set BRAINTUMORSEG_DATA.")
    return folder


@pytest.fixture(scope="session")
def patient(shared_data, tmp_path_factory):
    """patient("BraTS2021_00000") is that patient's folder, unpacked on first use. Tests must not change it."""
    destination = tmp_path_factory.mktemp("patients")

    def unpacked(name):
        if not any(destination.glob(f"*/{name}")):
            subprocess.run([sys.executable, shared_data / "unpack.py", destination, name], check=True)
        return next(destination.glob(f"*/{name}"))

    return unpacked


@pytest.fixture(scope="session")
def original_patient(shared_data):
    """A BraTS 2013 patient as published: four .mha scans and labels with four tumour classes."""
    return shared_data / "original" / "brats2013" / "brats_2013_pat0001_1"
