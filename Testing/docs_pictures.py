"""Draws the pictures of docs/brain-sparse-seg.md from the phantom: `python -m Testing.docs_pictures`."""

import tempfile
from pathlib import Path

from PySide6.QtGui import QImage, QPainter

from Testing.rig.desktop import Desktop
from Testing.rig.views import slice_picture, three_d_picture

PICTURES = Path(__file__).parents[1] / "docs" / "images"
VIEW = 300


def save(desktop, panel, name, folder):
    desktop.screenshot(panel, folder / "panel.png")
    side = QImage(str(folder / "panel.png"))
    size = max(VIEW, side.height() // 2)
    views = [
        slice_picture("Red", size),
        three_d_picture(size),
        slice_picture("Green", size),
        slice_picture("Yellow", size),
    ]
    whole = QImage(side.width() + 2 * size, 2 * size, QImage.Format_RGB32)
    whole.fill(side.pixelColor(0, 0))
    with QPainter(whole) as painter:
        painter.drawImage(0, 0, side)
        for index, view in enumerate(views):
            painter.drawImage(side.width() + index % 2 * size, index // 2 * size, view)
    whole.save(str(PICTURES / name))


def main(folder):
    desktop = Desktop(folder)
    panel = desktop.open("BrainSparseSeg")
    desktop.click(panel, panel.ui.sampleButton)
    desktop.click(panel, panel.ui.applyButton)
    save(desktop, panel, "brain-sparse-seg.png", folder)
    panel.correct.ui.correctBox.collapsed = panel.measure.ui.measureBox.collapsed = False
    desktop.click(panel, panel.measure.ui.measureButton)
    save(desktop, panel, "brain-sparse-seg-measure.png", folder)
    desktop.quit()


if __name__ == "__main__":
    PICTURES.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
