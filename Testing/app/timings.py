"""The part of Testing/benchmarks/app_speed.py that runs in Slicer. A panel is timed from a press to its result."""

import json
import os
import statistics
import time
from pathlib import Path

import numpy as np
import slicer

from braintumorseg.images.reading import read_volume
from braintumorseg_slicer.volumes import create_volume
from spectral_tumor_panel.points import point_list
from Testing.app.user import AppTest, choose, finish, open_module, pause, press, unfold, wait_until
from Testing.images import read_image

GIVEN = json.loads(os.environ["APP_TIMED"])
INPUTS, SECONDS = Path(GIVEN["folder"]), {}


def tearDownModule():
    (INPUTS / "seconds.json").write_text(json.dumps(SECONDS))


def timed(verb, *actions, once=False, before=lambda: None):
    """The panel's action, and then the console's."""
    if verb != "segment" and verb not in (GIVEN["verbs"] or [verb]):
        return
    rounds = []
    for _ in range(1 if once else GIVEN["repeats"]):
        rounds.append([])
        for action in actions:
            before()
            pause()
            start = time.perf_counter()
            action()
            rounds[-1].append(time.perf_counter() - start)
    SECONDS[verb] = [*map(statistics.median, zip(*rounds, strict=True))]


class Timings(AppTest):
    def ready(self, module):
        self.install_packages()
        panel = open_module(module)
        wait_until(lambda: panel.logic.worker.idle)
        return panel

    def pressing(self, panel, button, *answers):
        return lambda: (self.answers.extend(answers), finish(panel, button))

    def test_brain_sparse_seg(self):
        panel = self.ready("BrainSparseSeg")
        logic, out, patients = panel.logic, INPUTS / "app", INPUTS / "patients"
        out.mkdir()
        scans = logic.load_patient(INPUTS / "patient")
        pause()

        def by_console():
            slicer.mrmlScene.RemoveNode(logic.segment(**scans))

        timed("segment", self.pressing(panel, panel.ui.applyButton), by_console)
        finish(panel, panel.ui.applyButton)
        result = panel.settings.node("result")
        painted, stroke = logic.strokes(result), read_volume(INPUTS / "stroke.nii.gz").voxels
        slicer.util.updateSegmentBinaryLabelmapFromArray(stroke, painted, painted.GetSegmentation().GetNthSegmentID(0))
        unfold(panel.correct.ui.correctBox)
        timed("correct", self.pressing(panel, panel.correct.ui.updateButton), lambda: logic.correct(result))

        ui = panel.measure.ui
        unfold(ui.measureBox)
        timed("measure", self.pressing(panel, ui.measureButton), lambda: logic.measure(result))
        report, exported = out / "report.html", out / "labels.nii.gz"
        actions = self.pressing(panel, ui.reportButton, choose(report)), lambda: logic.measure(result, report=report)
        timed("report", *actions, before=lambda: report.unlink(missing_ok=True))
        unfold(panel.export.ui.exportBox)
        by_panel = self.pressing(panel, panel.export.ui.exportButton, choose(exported))
        timed("export", by_panel, lambda: logic.export(result, exported), before=lambda: exported.unlink(True))

        ui, visits = panel.follow.ui, sorted((INPUTS / "visits").iterdir())
        unfold(ui.followBox)
        for visit in visits:
            self.answers.append(choose(visit))
            press(ui.addVisitFolderButton)
        ui.followOutput.currentPath = str(out / "follow")
        timed("follow", self.pressing(panel, ui.followButton), lambda: logic.follow(visits, out / "f"), once=True)

        ui = panel.cohort.ui
        unfold(ui.cohortBox)
        ui.cohortFolder.currentPath, ui.cohortOutput.currentPath = str(patients), str(out / "batch")
        timed("batch", self.pressing(panel, ui.cohortButton), lambda: logic.batch(patients, out / "b"), once=True)

        ui = panel.train.ui
        unfold(ui.trainBox)
        ui.trainingFolder.currentPath, ui.effort.value = str(patients), GIVEN["effort"]
        by_panel = self.pressing(panel, ui.trainButton, choose(out / "own"))
        timed("train", by_panel, lambda: logic.train(patients, out / "o.btsmodel", effort=GIVEN["effort"]), once=True)

    def test_spectral_tumor_seg(self):
        panel, image = self.ready("SpectralTumorSeg"), read_image(INPUTS / "patient" / "flair.nii.gz")
        clicks = iter(np.add(GIVEN["click"], np.argwhere(np.ones((3, 3, 3))) * 2).tolist())
        volume = create_volume(image, "FLAIR")
        slicer.util.setSliceViewerLayers(background=volume, fit=True)
        panel.ui.volumeSelector.setCurrentNode(volume)

        def settled():
            wait_until(lambda: panel.controls.settled and panel.logic.worker.idle)
            assert not panel.status.failed, panel.status.text

        def click(role="inside", offset=0):
            point_list(panel.settings, role).AddControlPointWorld(np.add(next(clicks), offset).tolist())
            settled()

        def cleared():
            point_list(panel.settings, "inside").RemoveAllControlPoints()
            pause()
            settled()

        timed("spectral", click, lambda: panel.logic.spectral(volume, [next(clicks)]), before=cleared)
        click()
        timed("refine", lambda: click("outside", (12, 0, 0)))
        SECONDS.get("refine", []).append(None)

    def test_staple_validation(self):
        files = sorted((INPUTS / "study" / "patient").iterdir())
        raters = [create_volume(read_image(file), file.name, labels=True) for file in files]
        panel = self.ready("StapleValidation")
        ui, logic = panel.ui, panel.logic
        press(ui.allButton)
        timed("staple", self.pressing(panel, ui.applyButton), lambda: logic.staple(raters))
        panel.controls.ticks.store(dict(list(panel.controls.ticks.entries().items())[1:2]))
        ui.reference.setCurrentNode(raters[0])
        for section in (ui.compareSection, ui.studySection):
            unfold(section)
        timed("compare", self.pressing(panel, ui.compareButton), lambda: logic.compare(*raters[:2]))
        study, results = INPUTS / "study", INPUTS / "results"
        ui.studyFolder.currentPath, ui.resultsFolder.currentPath = str(study), str(results)
        timed("validate", self.pressing(panel, ui.studyButton), lambda: logic.validate(study, results))
