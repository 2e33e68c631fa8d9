"""The scene and module logics that the desktop app would put on `slicer`."""

from types import SimpleNamespace

import slicer
import vtk

_LOGIC_CLASSES = {
    # Slicer's own colour logic reads files that slicer-core leaves out.
    "Colors": "vtkMRMLColorLogic",
    "Volumes": "vtkSlicerVolumesLogic",
    "Terminologies": "vtkSlicerTerminologiesModuleLogic",
    "Segmentations": "vtkSlicerSegmentationsModuleLogic",
    "Markups": "vtkSlicerMarkupsLogic",
    "Tables": "vtkSlicerTablesLogic",
    "Plots": "vtkSlicerPlotsLogic",
    "Transforms": "vtkSlicerTransformLogic",
    "SubjectHierarchy": "vtkSlicerSubjectHierarchyModuleLogic",
    "Sequences": "vtkSlicerSequencesLogic",
    "Cameras": "vtkSlicerCamerasModuleLogic",
}


def create_scene(folder):
    """Returns the application logic."""
    scene = slicer.mrmlScene = slicer.vtkMRMLScene()
    cache, transfers = slicer.vtkCacheManager(), slicer.vtkDataIOManager()
    (folder / "cache").mkdir()
    cache.SetRemoteCacheDirectory(str(folder / "cache"))
    transfers.SetCacheManager(cache)
    scene.SetDataIOManager(transfers)
    scene.SetCacheManager(cache)

    application = slicer.vtkSlicerApplicationLogic()
    application.SetTemporaryPath(str(folder))
    application.SetMRMLScene(scene)
    application.SetViewLogics(vtk.vtkCollection())
    application.SetSliceLogics(vtk.vtkCollection())
    slicer.vtkMRMLSliceNode.AddDefaultSliceOrientationPresets(scene, True)
    scene.AddNode(slicer.vtkMRMLCrosshairNode())
    scene.AddNode(slicer.vtkMRMLLayoutNode())

    def attached(logic):
        logic.SetMRMLApplicationLogic(application)
        logic.SetMRMLScene(scene)
        return logic

    slicer.modules = SimpleNamespace()
    vtk.vtkObject.GlobalWarningDisplayOff()  # The terminologies' files are left out too, and it would say so.
    for name, class_name in _LOGIC_CLASSES.items():
        logic = attached(getattr(slicer, class_name)())
        application.SetModuleLogic(name, logic)
        setattr(slicer.modules, name.lower(), SimpleNamespace(logic=lambda logic=logic: logic))
    vtk.vtkObject.GlobalWarningDisplayOn()
    slicer.modules.colors.logic().AddDefaultColorNodes()

    for name, orientation in {"Red": "Axial", "Green": "Coronal", "Yellow": "Sagittal"}.items():
        view = attached(slicer.vtkMRMLSliceLogic())
        node = view.AddSliceNode(name)
        node.SetDefaultOrientation(orientation)
        node.SetOrientation(orientation)
        view.ResizeSliceNode(400, 400)
        application.GetSliceLogics().AddItem(view)
    return application
