"""Prevents a crash of napari when a layer is removed after a widget has been repainted."""

from napari.components import ViewerModel
from qtpy.QtWidgets import QApplication, QOpenGLWidget

_IS_GUARDED_PROPERTY = "graphseg_guarded"
_CALLBACK_PROPERTY = "graphseg_make_current"


def guard_canvases() -> None:
    """Make each canvas's OpenGL context current again whenever Qt has drawn its window.

    napari 0.10 frees a removed layer's OpenGL objects in whichever context is current. After a
    repaint outside the canvas, such as that of a status line, this is Qt's own, and the next
    drawing crashes the process.
    """
    for canvas in QApplication.allWidgets():
        if not isinstance(canvas, QOpenGLWidget) or canvas.property(_IS_GUARDED_PROPERTY):
            continue
        if type(canvas).__module__.startswith("vispy"):
            canvas.setProperty(_IS_GUARDED_PROPERTY, True)
            canvas.frameSwapped.connect(canvas.makeCurrent)


def guard_layer_removal(viewer: ViewerModel, canvas: QOpenGLWidget) -> None:
    """Make the context of `canvas` current whenever `viewer` frees removed layers.

    With several canvases, the current context is otherwise that of the last one used. napari frees
    a single layer before any other listener of ``removed`` runs, and several after all have run.
    Call this after connecting the listeners that use another canvas.
    """
    make_current = canvas.property(_CALLBACK_PROPERTY) or (lambda _: canvas.makeCurrent())
    canvas.setProperty(_CALLBACK_PROPERTY, make_current)
    for emitter in (viewer.layers.events.removing, viewer.layers.events.removed):
        emitter.disconnect(make_current)
        emitter.connect(make_current, position="last")
