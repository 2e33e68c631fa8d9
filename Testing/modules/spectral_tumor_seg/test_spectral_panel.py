from functools import cache

import numpy as np
import pytest
import SimpleITK as sitk
import slicer
import vtk
from vtk.util.numpy_support import vtk_to_numpy

import braintumorseg as bts
from braintumorseg.fiedler.settings import ClusterSettings
from braintumorseg.geometry.grid import Grid
from braintumorseg.geometry.volume import Volume
from braintumorseg.images.phantom import make_phantom
from braintumorseg_slicer.segments import (
    add_segment,
    create_segmentation,
    segment_ids,
    segment_mask,
    segment_name,
    write_classes,
    write_segments,
)
from braintumorseg_slicer.space import voxels_of
from braintumorseg_slicer.volumes import create_volume, voxels_from_volume
from spectral_tumor_panel import logic as logic_module


@cache
def phantom():
    return make_phantom(spacing=2.0)


def centre(*shift):
    return tuple(np.add(phantom().tumour_centre, shift or 0))


def core(*arguments, **options):
    return sitk.GetArrayFromImage(bts.spectral(phantom().scans["flair"], *arguments, **options).labels) > 0


def last_segment(node):
    return segment_mask(node, segment_ids(node)[-1], Grid.of(phantom().labels))


def previews():
    return [node for node in slicer.util.getNodesByClass("vtkMRMLDisplayableNode") if "preview" in node.GetName()]


class User:
    def __init__(self, desktop):
        self.desktop = desktop
        self.volume = create_volume(phantom().scans["flair"], "FLAIR")
        self.panel = desktop.open("SpectralTumorSeg")
        self.ui, self.preview = self.panel.ui, self.panel.controls.preview
        self.wait()

    def wait(self):
        self.desktop.wait_until(lambda: self.panel.controls.settled)

    def place(self, button, point):
        """Press a button, and add a point where a click in a view would: to the list that is active for placing."""
        if not button.checked:
            button.click()
        application = slicer.app.applicationLogic()
        assert application.GetInteractionNode().GetCurrentInteractionMode() == slicer.vtkMRMLInteractionNode.Place
        node = slicer.mrmlScene.GetNodeByID(application.GetSelectionNode().GetActivePlaceNodeID())
        node.AddControlPointWorld(point)
        self.wait()
        return node

    def sees(self):
        """The voxels inside the surface that the slices cut."""
        self.wait()
        grid, stencil = Grid.of(phantom().labels), vtk.vtkPolyDataToImageStencil()
        surface = vtk.vtkPolyData()
        surface.DeepCopy(self.preview.outline.GetPolyData())
        points = vtk_to_numpy(surface.GetPoints().GetData())
        points[:] = grid.ras_to_index(points).round(2)
        stencil.SetInputData(surface)
        stencil.SetOutputWholeExtent([end for length in grid.size for end in (0, length - 1)])
        filled = vtk.vtkImageStencilToImage()
        filled.SetInputConnection(stencil.GetOutputPort())
        filled.SetInsideValue(1)
        filled.Update()
        return voxels_of(filled.GetOutput()) > 0


@pytest.fixture
def user(desktop):
    return User(desktop)


def test_adding_moving_and_deleting_points_updates_the_preview(user, monkeypatch):
    sent = []
    monkeypatch.setattr(logic_module, "voxels_from_volume", lambda node: sent.append(node) or voxels_from_volume(node))
    assert not user.ui.acceptButton.enabled
    inside = user.place(user.ui.insideButton, centre())
    first, process = user.sees(), user.panel.logic.worker.process
    assert np.array_equal(first, core([centre()]))
    assert user.ui.volumeLabel.text == f"{first.sum() * 0.008:.1f} mL"

    outside = user.place(user.ui.outsideButton, centre(0, 16, 0))
    assert user.ui.outsideButton.checked and not user.ui.insideButton.checked
    assert np.array_equal(user.sees(), core([centre()], [centre(0, 16, 0)]))
    for step in range(8, 0, -1):  # A drag.
        outside.SetNthControlPointPositionWorld(0, centre(0, -16 - step, 0))
        slicer.app.processEvents()
    assert np.array_equal(user.sees(), core([centre()], [centre(0, -17, 0)]))
    outside.RemoveNthControlPoint(0)
    assert np.array_equal(user.sees(), first)
    user.ui.loosenessSlider.value = 0.8
    assert user.sees().sum() > first.sum()
    assert len(sent) == 1 and user.panel.logic.worker.process is process

    user.ui.clearButton.click()
    user.wait()
    assert inside.GetNumberOfControlPoints() == 0
    assert not previews() and not user.ui.acceptButton.enabled


def test_the_point_under_the_mouse_does_not_count(user):
    inside = user.place(user.ui.insideButton, centre())
    inside.AddControlPointWorld((900, 0, 0))
    inside.SetNthControlPointPositionWorld(1, (900, 0, 0), inside.PositionPreview)
    assert np.array_equal(user.sees(), core([centre()]))


def test_a_bad_point_is_explained_and_leaves_no_stale_outline(user):
    inside = user.place(user.ui.insideButton, centre())
    user.place(user.ui.insideButton, (900, 0, 0))
    assert user.panel.status.failed and "outside the image" in user.panel.status.text
    assert user.preview.outline is None and not user.ui.acceptButton.enabled
    inside.RemoveNthControlPoint(1)
    assert user.sees().any() and not user.panel.status.failed
    user.ui.windowBox.value = 15
    user.wait()
    assert "3-D window must be from 2 to 8" in user.panel.status.text and user.preview.outline is None


def test_clusters_are_shown_and_toggled(user):
    user.place(user.ui.insideButton, centre())
    before, spot = user.sees(), centre(0, 20, 0)
    user.place(user.ui.toggleButton, spot)
    assert np.array_equal(user.sees(), core([centre()], toggles=[(spot, False)])) and user.sees().sum() < before.sum()
    layers = slicer.util.getNodesByClass("vtkMRMLSliceCompositeNode")[0]
    assert layers.GetLabelVolumeID() == user.preview.cluster_map.GetID()
    assert user.preview.cluster_map.GetDisplayNode().GetColorNode() is not None
    user.place(user.ui.toggleButton, spot)
    assert np.array_equal(user.sees(), core([centre()], toggles=[(spot, True)]))
    user.ui.showClustersBox.checked = False
    user.wait()
    assert not slicer.util.getNodesByClass("vtkMRMLLabelMapVolumeNode")


def test_accept_adds_a_segment_and_disturbs_no_other(user):
    theirs = create_segmentation("Theirs", like=user.volume)
    write_segments(theirs, Volume.of(phantom().labels > 0), {1: add_segment(theirs, "oedema")})
    before = last_segment(theirs)
    user.ui.segmentationSelector.setCurrentNode(theirs)
    user.ui.segmentNameEdit.text = "Lesion <1>"
    user.place(user.ui.insideButton, centre())
    shown = user.sees()
    user.desktop.click(user.panel, user.ui.acceptButton)
    user.wait()
    old, new = segment_ids(theirs)
    assert segment_name(theirs, new) == "Lesion <1>" and np.array_equal(last_segment(theirs), shown)
    assert np.array_equal(segment_mask(theirs, old, Grid.of(phantom().labels)), before)
    assert slicer.util.getNodesByClass("vtkMRMLSegmentationNode") == [theirs] and not previews()
    assert not user.ui.insideButton.checked and not user.ui.acceptButton.enabled


def test_undo_removes_the_last_point_of_any_kind(user):
    inside = user.place(user.ui.insideButton, centre())
    first, outside = user.sees(), user.place(user.ui.outsideButton, centre(0, 16, 0))
    user.place(user.ui.insideButton, centre(0, -10, 0))
    for left in ((1, 1), (1, 0)):
        user.ui.undoButton.click()
        assert (inside.GetNumberOfControlPoints(), outside.GetNumberOfControlPoints()) == left
    assert np.array_equal(user.sees(), first)
    user.ui.undoButton.click()
    user.wait()
    assert not previews() and not user.ui.undoButton.enabled


def test_accept_adds_to_a_class_and_leaves_the_other_classes_their_voxels(user):
    result, labels = create_segmentation("Result", like=user.volume), sitk.GetArrayFromImage(phantom().labels)
    labels = np.where(labels == 4, 4, 0).astype(np.uint8)
    labels[3:6, 3:6, 3:6] = 2
    grid = Grid.of(phantom().labels)
    ids = write_classes(result, Volume(labels, grid), {2: "oedema", 4: "enhancing"})
    user.ui.segmentationSelector.setCurrentNode(result)
    user.ui.segmentBox.currentText = "oedema"
    user.place(user.ui.insideButton, centre())
    shown = user.sees()
    user.desktop.click(user.panel, user.ui.acceptButton)
    assert segment_ids(result) == list(ids.values()) and not user.ui.segmentNameEdit.enabled
    assert np.array_equal(segment_mask(result, ids[2], grid), (labels == 2) | (shown & (labels != 4)))
    assert np.array_equal(segment_mask(result, ids[4], grid), labels == 4)
    result.GetSegmentation().RemoveSegment(ids[2])
    assert user.ui.segmentBox.currentText == "A new segment"
    with pytest.raises(bts.InputError, match="no segments called 'oedema'"):
        user.panel.logic.spectral(user.volume, [centre()], segmentation=result, segment="oedema")


def test_accept_right_after_a_change_takes_that_change(user):
    user.place(user.ui.insideButton, centre())
    user.ui.loosenessSlider.value = -1
    user.desktop.click(user.panel, user.ui.acceptButton)
    made = user.ui.segmentationSelector.currentNode()
    assert made.GetName() == "FLAIR tumour" and np.array_equal(last_segment(made), core([centre()], looseness=-1))


def test_points_and_settings_survive_saving_but_the_preview_is_not_saved(user, tmp_path):
    user.place(user.ui.insideButton, centre())
    user.place(user.ui.outsideButton, centre(0, -18, 0))
    user.place(user.ui.toggleButton, centre(0, 20, 0))
    user.ui.loosenessSlider.value, user.ui.difPixelsBox.value = 0.5, 6
    before = user.sees()
    user.desktop.save_and_reopen(tmp_path)
    assert np.array_equal(user.sees(), before)
    assert (user.ui.loosenessSlider.value, user.ui.difPixelsBox.value) == (0.5, 6)
    assert previews() == [user.preview.outline, user.preview.cluster_map]


def test_the_preview_follows_edits_to_the_volume_and_goes_with_it(user):
    user.place(user.ui.insideButton, centre())
    before = user.sees()
    slicer.util.arrayFromVolume(user.volume)[:] = sitk.GetArrayViewFromImage(phantom().scans["t1c"])
    slicer.util.arrayFromVolumeModified(user.volume)
    assert user.sees().sum() < before.sum() / 2
    slicer.mrmlScene.RemoveNode(user.volume)
    user.wait()
    assert user.preview.outline is None and not user.ui.insideButton.enabled


def test_leaving_the_module_ends_placing_and_removes_the_preview(user):
    user.place(user.ui.insideButton, centre())
    slicer.util.selectModule("SegmentEditor")
    assert not user.ui.insideButton.checked and not previews()
    slicer.util.selectModule("SpectralTumorSeg")
    assert user.sees().any()


def test_no_selector_offers_a_preview(user):
    selector = slicer.qMRMLNodeComboBox()
    selector.nodeTypes = ["vtkMRMLModelNode", "vtkMRMLLabelMapVolumeNode"]
    selector.setMRMLScene(slicer.mrmlScene)
    user.ui.showClustersBox.checked = True
    user.place(user.ui.insideButton, centre())
    assert len(previews()) == 2 and selector.nodeCount() == 0


def test_the_panel_works_after_reload(user):
    user.panel = user.desktop.reload("SpectralTumorSeg")
    user.place(user.panel.ui.insideButton, centre())
    assert user.panel.ui.acceptButton.enabled


def test_the_papers_settings_and_an_roi(user):
    user.place(user.ui.insideButton, centre())
    roi = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLMarkupsROINode")
    roi.SetCenter(centre())
    roi.SetSize(21, 90, 90)
    user.ui.roiSelector.setCurrentNode(roi)
    assert np.array_equal(user.sees(), core([centre()], roi=[centre(-10.5, -45, -45), centre(10.5, 45, 45)]))
    roi.SetSize(300, 300, 300)
    user.ui.paperButton.click()
    assert np.array_equal(user.sees(), core([centre()], pick="cluster", settings=ClusterSettings.paper()))


def test_the_console_follows_a_transform(desktop):
    logic = desktop.load("SpectralTumorSeg").SpectralTumorSegLogic()
    volume, moved = (
        create_volume(phantom().scans["flair"], "FLAIR"),
        slicer.mrmlScene.AddNewNodeByClass("vtkMRMLTransformNode"),
    )
    slicer.util.updateTransformMatrixFromArray(moved, np.eye(4) + np.diag([40.0], 3))
    volume.SetAndObserveTransformNodeID(moved.GetID())
    segmentation = logic.spectral(volume, inside=[centre(40, 0, 0)], looseness=0.3)
    found = slicer.util.arrayFromSegmentBinaryLabelmap(segmentation, segment_ids(segmentation)[0], volume)
    assert np.array_equal(found > 0, core([centre()], looseness=0.3))
    expected = bts.spectral(phantom().scans["flair"], [centre()]).clusters
    assert np.array_equal(
        slicer.util.arrayFromVolume(logic.clusters(volume, [centre(40, 0, 0)])), sitk.GetArrayFromImage(expected)
    )


def test_console_refusals_add_nothing_to_the_scene(desktop):
    logic = desktop.load("SpectralTumorSeg").SpectralTumorSegLogic()
    volume = create_volume(phantom().scans["flair"], "FLAIR")
    for arguments, message in [
        ((None, [centre()]), "not a volume"),
        ((volume, volume), "not a point list"),
        ((volume, [(900, 0, 0)]), "outside the image"),
    ]:
        with pytest.raises(bts.InputError, match=message):
            logic.spectral(*arguments)
    assert not slicer.util.getNodesByClass("vtkMRMLSegmentationNode")


def test_the_self_test_passes(desktop):
    desktop.load("SpectralTumorSeg").SpectralTumorSegTest().runTest()
