import json
import os
import re
import shutil
import subprocess
import sys
import zipfile
from collections import Counter

import pytest
import slicer

from Testing.cmake_lists import MODULES, ROOT, cmake_text, files_of

HEAVY = {"SimpleITK", "scipy", "sklearn", "maxflow", "joblib", "threadpoolctl"}


def run_python(*arguments, folder, search_path):
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, search_path))}
    done = subprocess.run([sys.executable, *arguments], cwd=folder, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.parametrize("module", MODULES)
def test_cmake_lists_every_file(module):
    assert (ROOT / module / "CMakeLists.txt").read_text(encoding="utf-8") == cmake_text(module), (
        "Run python -m Testing.cmake_lists"
    )


@pytest.mark.parametrize("module", MODULES)
def test_a_module_has_what_slicer_looks_for(module, desktop):
    # Slicer would load any other script in this folder as a module too.
    assert [path.name for path in (ROOT / module).glob("*.py")] == [f"{module}.py"]
    assert f"Resources/Icons/{module}.png" in files_of(module)
    loaded = desktop.load(module)
    assert all(isinstance(getattr(loaded, module + part), type) for part in ("Widget", "Logic", "Test"))
    description = getattr(slicer.modules, module.lower())
    assert description.title and description.categories and "research" in description.helpText.lower()


def test_the_modules_can_share_one_folder():
    assert [name for name, count in Counter(name for m in MODULES for name in files_of(m)).items() if count > 1] == []


def test_the_index_entry_agrees_with_cmake():
    cmake = (ROOT / "CMakeLists.txt").read_text(encoding="utf-8")
    entry = json.loads((ROOT / f"{re.search(r'project[(](.+)[)]', cmake)[1]}.json").read_text(encoding="utf-8"))
    assert entry["scm_url"] == re.search(r'REPOSITORY_URL "(.+)"', cmake)[1] + ".git"
    pictures = re.findall(r'/raw/main/(.+)"', cmake)
    assert len(pictures) == 2 and all((ROOT / picture).is_file() for picture in pictures)


def test_start_up_from_an_installed_folder_imports_nothing_heavy(tmp_path):
    installed = tmp_path / "qt-scripted-modules"
    for module in MODULES:
        for name in files_of(module):
            (installed / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / module / name, installed / name)
    script = f"""
import json, pathlib, sys
from Testing.rig.desktop import Desktop
desktop = Desktop(pathlib.Path.cwd())
files = [desktop.load(name).__file__ for name in {MODULES}]
print(json.dumps([files, list(sys.modules)]))
"""
    files, imported = json.loads(run_python("-c", script, folder=tmp_path, search_path=[installed, ROOT]))
    assert files == [str(installed / f"{module}.py") for module in MODULES]
    assert HEAVY.intersection(imported) == set()


def test_a_wheel_runs_outside_the_checkout(tmp_path):
    run_python("-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path, folder=ROOT, search_path=[])
    (wheel,) = tmp_path.glob("*.whl")
    site = tmp_path / "site"
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(site)
        packed = {name for name in archive.namelist() if name.startswith("braintumorseg/")}
    assert packed == {name for name in files_of("BrainSparseSeg") if name.startswith("braintumorseg/")}
    script = "import braintumorseg as b, runpy; print(b.__file__); runpy.run_module(b.__name__, run_name='__main__')"
    output = run_python("-c", script, "demo", "-o", "demo", folder=tmp_path, search_path=[site])
    assert output.startswith(str(site))
    assert list((tmp_path / "demo").glob("*.png")) and list((tmp_path / "demo").glob("*.nii.gz"))
