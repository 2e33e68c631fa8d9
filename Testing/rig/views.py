"""Slice and 3-D views, drawn off screen by Slicer's own displayable managers. Needs EGL, OSMesa or a display."""

import slicer
import vtk
from PySide6.QtGui import QImage

from braintumorseg_slicer.space import voxels_of

# A displayable manager must not go before its scene does.
_in_use = []


def _drawn(view_node, factory, managers, size, prepare):
    renderer, window, interactor = vtk.vtkRenderer(), vtk.vtkRenderWindow(), vtk.vtkRenderWindowInteractor()
    window.SetOffScreenRendering(True)
    window.SetSize(size, size)
    window.AddRenderer(renderer)
    interactor.SetRenderWindow(window)
    factory.SetMRMLApplicationLogic(slicer.app.applicationLogic())
    for name in managers:
        if not factory.IsDisplayableManagerRegistered(name):
            factory.RegisterDisplayableManager(name)
    prepare(renderer)
    group = slicer.vtkMRMLDisplayableManagerGroup()
    group.Initialize(factory, renderer)
    group.SetMRMLDisplayableNode(view_node)
    _in_use.append((group, window, interactor))
    return renderer, window


def _picture(window):
    window.Render()
    capture = vtk.vtkWindowToImageFilter()
    capture.SetInput(window)
    capture.ReadFrontBufferOff()
    capture.Update()
    pixels = voxels_of(capture.GetOutput())[0, ::-1]
    return QImage(pixels.tobytes(), *window.GetSize(), 3 * pixels.shape[1], QImage.Format_RGB888).copy()


def slice_picture(name, size):
    node = slicer.mrmlScene.GetSingletonNode(name, "vtkMRMLSliceNode")
    logic = slicer.app.applicationLogic().GetSliceLogic(node)
    node.SetDimensions(size, size, 1)

    def add_scan(renderer):
        mapper, actor = vtk.vtkImageMapper(), vtk.vtkActor2D()
        mapper.SetInputConnection(logic.GetImageDataConnection())
        mapper.SetColorWindow(255)
        mapper.SetColorLevel(127.5)
        actor.SetMapper(mapper)
        actor.GetProperty().SetDisplayLocationToBackground()
        renderer.AddViewProp(actor)

    managers = ["vtkMRMLSegmentationsDisplayableManager2D", "vtkMRMLMarkupsDisplayableManager"]
    return _picture(
        _drawn(node, slicer.vtkMRMLSliceViewDisplayableManagerFactory.GetInstance(), managers, size, add_scan)[1]
    )


def three_d_picture(size):
    node, factory = (
        slicer.mrmlScene.AddNewNodeByClass("vtkMRMLViewNode"),
        slicer.vtkMRMLThreeDViewDisplayableManagerFactory,
    )
    managers = ["vtkMRMLSegmentationsDisplayableManager3D"]
    renderer, window = _drawn(
        node, factory.GetInstance(), managers, size, lambda each: each.SetBackground(0.6, 0.62, 0.8)
    )
    renderer.ResetCamera()
    renderer.GetActiveCamera().Zoom(1.4)
    return _picture(window)
