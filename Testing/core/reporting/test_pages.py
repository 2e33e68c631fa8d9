"""Tables, pictures and the report."""

import base64
import csv
import json
import re
from html.parser import HTMLParser

import numpy as np
import pytest
import SimpleITK as sitk
from hypothesis import given, settings
from hypothesis import strategies as st

import braintumorseg as bts
from braintumorseg import tables
from braintumorseg.cli.main import main
from braintumorseg.geometry.volume import Volume
from braintumorseg.images.phantom import make_phantom
from braintumorseg.images.writing import write_image
from braintumorseg.labels.classes import colour_of
from braintumorseg.labels.tumour import read_tumour
from braintumorseg.reporting import html
from braintumorseg.reporting.pictures import overlay_png
from Testing.images import label_map


class Page(HTMLParser):
    def __init__(self, markup):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(markup)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data


@pytest.fixture(scope="module")
def phantom():
    return make_phantom(spacing=2)


@pytest.fixture
def decoded(tmp_path):
    def decode(png):
        (tmp_path / "picture.png").write_bytes(png)
        return sitk.GetArrayFromImage(sitk.ReadImage(tmp_path / "picture.png"))

    return decode


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.text("=+-@<>&\"',\n\r\t\x1b a1"))
def test_text_stays_text_in_every_format(text):
    rows = [{"name": text, "change_ml": -1.5}]
    name, number = list(csv.reader(tables.csv_text(rows).splitlines()))[1]
    assert not name.lstrip().startswith(tuple("=+-@"))
    assert float(number) == -1.5
    assert len(tables.text_table(rows).splitlines()) == 2

    def page(words):
        return Page(html.page(words, html.table([{"name": words}]), html.picture(b"", words), html.bullets([words])))

    assert [(tag, list(names)) for tag, names in page(text).tags] == [(t, list(n)) for t, n in page("x").tags]


def test_missing_and_numpy_values():
    rows = [{"a": np.float32(0.5), "b": np.nan}, {"a": np.int64(2), "c": np.True_}]
    assert json.loads(tables.json_text(rows)) == {"rows": [{"a": 0.5, "b": None}, {"a": 2, "c": True}]}
    assert tables.csv_text(rows).splitlines() == ["a,b,c", "0.5,,", "2,,True"]


@pytest.mark.parametrize("orientation", ["LPS", "RAS", "PIR"])
def test_views_are_radiological_whatever_the_storage_order(orientation, decoded):
    voxels = np.zeros((40, 40, 40), np.uint8)
    voxels[28:34, 6:12, 28:34] = 1  # Superior, anterior and on the patient's left.
    tumour = label_map(sitk.DICOMOrient(sitk.GetImageFromArray(voxels), orientation), {1: "enhancing"})
    views = np.split(decoded(overlay_png(None, tumour, size=100)), 3, axis=1)
    colour = np.round(np.multiply(colour_of("enhancing"), 255))
    places = [np.argwhere((view == colour).all(axis=-1)).mean(axis=0) > 50 for view in views]
    assert np.array(places).tolist() == [[False, True], [False, True], [False, False]]


def test_overlay_copes_with_no_tumour_and_a_blank_scan(phantom, decoded):
    nothing = read_tumour(phantom.labels * 0)
    assert decoded(overlay_png(Volume.of(phantom.scans["t1"]), nothing)).mean() > 40
    assert decoded(overlay_png(Volume.of(phantom.scans["t1"] * 0), nothing)).mean() < 2  # The letters and the scale.


def test_report_is_self_contained_and_shows_what_was_measured(phantom, tmp_path, decoded):
    name = "<script>alert(1)</script>"
    result = bts.report(phantom.labels, tmp_path / "r.html", scans=phantom.scans, title=name, settings={"model": name})
    page = Page((tmp_path / "r.html").read_text(encoding="utf-8"))
    assert not any(tag in ("script", "link") or "href" in attributes for tag, attributes in page.tags)
    pictures = [attributes["src"] for _, attributes in page.tags if "src" in attributes]
    assert len(pictures) == 2 + 4
    pixels = decoded(base64.b64decode(pictures[2].removeprefix("data:image/png;base64,")))
    assert (pixels == np.round(np.multiply(colour_of("necrosis"), 255))).all(axis=-1).any()
    assert page.text.count(name) == 3
    assert f"{result.rows[0]['volume_ml']:.1f}" in page.text
    assert f"{result.diameters[0]['longest_mm']:.1f}" in page.text


def test_the_first_page_has_the_users_heading_a_sentence_and_rounded_numbers(phantom, tmp_path):
    found = bts.report(phantom.labels, tmp_path / "r.html", scans=phantom.scans, title="Study 7", date="3 <March>")
    first = Page((tmp_path / "r.html").read_text(encoding="utf-8").partition('class="details"')[0])
    row, size = found.rows[0], found.diameters[0]
    assert "Study 7" in first.text and "3 <March>" in first.text and sum(tag == "img" for tag, _ in first.tags) == 2
    sentence = f"measures {row['volume_ml']:.0f} mL, with its largest part in the left {row['lobe']} lobe"
    assert sentence in first.text
    assert f"{size['longest_mm']:.0f} \N{MULTIPLICATION SIGN} {size['perpendicular_mm']:.0f}" in first.text


def test_command_reports_on_a_patient_folder_without_naming_it(phantom, tmp_path):
    folder = tmp_path / "Surname"
    for name, image in {**phantom.scans, "seg": phantom.labels}.items():
        write_image(image, folder / f"{name}.nrrd")
    assert main(["measure", str(folder / "seg.nrrd"), "--scan", str(folder), "--report", str(tmp_path / "r.html")]) == 0
    text = (tmp_path / "r.html").read_text(encoding="utf-8")
    assert re.findall(r"<figcaption>(\w+)", text) == ["T1c", "FLAIR", "FLAIR", "T1", "T1c", "T2"]
    assert "Surname" not in text


def test_a_scan_of_somewhere_else_is_refused(phantom, tmp_path):
    scan = sitk.Image(phantom.scans["t1"])
    scan.SetOrigin((400, 0, 0))
    with pytest.raises(bts.InputError, match="outside"):
        bts.report(phantom.labels, tmp_path / "r.html", scans=scan)
    assert not list(tmp_path.iterdir())
