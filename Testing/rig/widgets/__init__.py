"""Imitations of Slicer's and CTK's widgets. Every class here that bears such a name is published by the rig."""

from PySide6.QtCore import Property


def kept(kind, default, then=None):
    """A Qt property that holds its value and, after a change, calls the method named `then`."""
    key = object()

    def write(self, value):
        vars(self).setdefault("_kept", {})[key] = value
        if then:
            getattr(self, then)()

    return Property(kind, lambda self: vars(self).get("_kept", {}).get(key, default), write)


def forwarded(kind, child, name):
    """A Qt property that is a child widget's."""
    return Property(
        kind,
        lambda self: getattr(self, child).property(name),
        lambda self, value: getattr(self, child).setProperty(name, value),
    )


def fill(widget, layout, *children):
    layout.setContentsMargins(0, 0, 0, 0)
    for child in children:
        layout.addWidget(child)
    widget.setLayout(layout)
