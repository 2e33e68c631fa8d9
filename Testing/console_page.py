"""The snippets of docs/console.md, for the rig and the app to run."""

import re

import SimpleITK as sitk

import braintumorseg as bts
from braintumorseg.images.phantom import make_phantom
from Testing.cmake_lists import ROOT


def run_and_check(folder):
    """`folder` must be the working directory."""
    (folder / "patients" / "one").mkdir(parents=True)
    for sequence, scan in make_phantom(spacing=2.0).scans.items():
        sitk.WriteImage(scan, folder / "patients" / "one" / f"{sequence}.mha")
    names = {}
    for snippet in re.findall(r"```python\n(.*?)```", (ROOT / "docs" / "console.md").read_text("utf-8"), re.DOTALL):
        exec(snippet, names)

    assert bts.compare(make_phantom().labels, "tumour.nii.gz").rows[0]["dice"] > 0.8
    assert bts.measure("tumour.seg.nrrd").rows[0]["volume_ml"] == names["measured"].rows[0]["volume_ml"]
    assert names["model"].sequences == ["flair", "t1c"]
    assert len(names["cohort"].rows) == 1 and not names["cohort"].failures
    assert [row["response"] for row in names["followed"].rows] == ["baseline", "stable"]
    assert (folder / "tables" / "intensity.csv").is_file() and (folder / "core.stl").is_file()
    assert names["scores"].rows[0]["dice"] > 0.5
    assert all((folder / name).stat().st_size for name in ("tumour.csv", "tumour.html", "staple.html"))
