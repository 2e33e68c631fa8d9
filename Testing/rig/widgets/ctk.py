from PySide6 import QtWidgets
from PySide6.QtCore import Property, Qt, Signal

from Testing.rig.widgets import fill, forwarded, kept


class _Folding(QtWidgets.QGroupBox):
    contentsCollapsed = Signal(bool)
    collapsed = kept(bool, False, then="_fold")

    def _fold(self):
        self.setFlat(self.collapsed)
        self.setMaximumHeight(self.fontMetrics().height() + 8 if self.collapsed else 1 << 20)
        self.contentsCollapsed.emit(self.collapsed)


class ctkCollapsibleButton(_Folding):
    text = Property(str, lambda self: self.title(), lambda self, text: self.setTitle(text))


class ctkCollapsibleGroupBox(_Folding):
    pass


class ctkSliderWidget(QtWidgets.QWidget):
    valueChanged = Signal(float)
    value = forwarded(float, "_number", "value")
    minimum = forwarded(float, "_number", "minimum")
    maximum = forwarded(float, "_number", "maximum")
    singleStep = forwarded(float, "_number", "singleStep")
    decimals = forwarded(int, "_number", "decimals")
    suffix = forwarded(str, "_number", "suffix")

    def __init__(self, parent=None):
        super().__init__(parent)
        self._number, self._slider = QtWidgets.QDoubleSpinBox(), QtWidgets.QSlider(Qt.Horizontal)
        self._number.valueChanged.connect(self._moved)
        fill(self, QtWidgets.QHBoxLayout(), self._slider, self._number)

    def _moved(self, value):
        self._slider.setValue(round(99 * (value - self.minimum) / (self.maximum - self.minimum or 1)))
        self.valueChanged.emit(value)

    def setValue(self, value):
        self._number.setValue(value)


class ctkDoubleSpinBox(QtWidgets.QDoubleSpinBox):
    pass


class ctkPathLineEdit(QtWidgets.QWidget):
    currentPathChanged = Signal(str)
    currentPath = forwarded(str, "_path", "text")
    # The loader cannot resolve CTK's flags, so they are kept as they are written.
    filters = kept("QVariant", 0)
    Dirs, Files, Writable = 0x1, 0x2, 0x20

    def __init__(self, parent=None):
        super().__init__(parent)
        self._path = QtWidgets.QLineEdit()
        self._path.textChanged.connect(self.currentPathChanged)
        fill(self, QtWidgets.QHBoxLayout(), self._path, QtWidgets.QToolButton(text="..."))

    def setCurrentPath(self, path):
        self._path.setText(path)
