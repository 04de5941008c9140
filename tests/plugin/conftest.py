"""Fixtures for the plugin. `viewer_model` has no window and is fast; `viewer` is a real window."""

import gc
import os
import sys
import threading

import npe2
import numpy as np
import pytest
from napari.components import ViewerModel
from napari.settings import get_settings
from napari.utils._proxies import PublicOnlyProxy
from synthetic_images import SyntheticImage, make_three_disks

import napari_graphseg as gs
from napari_graphseg.methods import DEFAULT_METHOD
from napari_graphseg.plugin.segment.widget import SegmentWidget

JOB_TIMEOUT_MILLISECONDS = 300_000
"""Allows for the compilation of kernels."""
GC_ALLOCATION_THRESHOLD = 50_000


@pytest.fixture(scope="session")
def qapp():
    """Return the Qt application. Without a display, fail instead of letting Qt abort pytest."""
    if sys.platform == "linux" and not (os.getenv("DISPLAY") or os.getenv("WAYLAND_DISPLAY")):
        pytest.fail("These tests need a display. Run them with ./dev pytest, which starts Xvfb.")
    from napari.qt import get_qapp

    return get_qapp()


@pytest.fixture(autouse=True)
def _collect_garbage_rarely():
    """Widgets allocate enough objects to trigger a slow, full collection every few tests."""
    thresholds = gc.get_threshold()
    gc.set_threshold(GC_ALLOCATION_THRESHOLD)
    yield
    gc.set_threshold(*thresholds)


@pytest.fixture(autouse=True)
def _disable_warm_up(monkeypatch):
    """Compile only the kernels that a test uses."""
    monkeypatch.setattr(gs, "warm_up", lambda: None)


@pytest.fixture(autouse=True)
def autosave_directory(monkeypatch, tmp_path):
    """Redirect autosaves away from the user's directory."""
    monkeypatch.setenv("GRAPHSEG_AUTOSAVE", str(tmp_path / "autosave"))
    return tmp_path / "autosave"


@pytest.fixture
def viewer_model():
    # With numba, napari would compile for half a minute for the first Shapes layer.
    get_settings().experimental.triangulation_backend = "Pure python"
    return ViewerModel()


@pytest.fixture(scope="session")
def _manifest(pytestconfig):
    """Use this checkout's manifest, not the copy made when the package was installed."""
    manager = npe2.PluginManager.instance()
    if "napari-graphseg" in manager:
        manager.unregister("napari-graphseg")
    manager.register(npe2.PluginManifest.from_file(pytestconfig.rootpath / "napari.yaml"))


@pytest.fixture
def viewer(qapp, _manifest, make_napari_viewer):
    return make_napari_viewer(show=True)


@pytest.fixture
def open_widget(request, qtbot, viewer_model):
    """Return a function that opens the widget, with the module's `METHOD` if it defines one."""
    module_method = getattr(request.module, "METHOD", DEFAULT_METHOD)

    def create_widget(live=False, method=module_method):
        widget = SegmentWidget(PublicOnlyProxy(viewer_model))  # napari passes plugins a proxy.
        widget.preview.live.value = live
        widget.inputs.method.value = method
        qtbot.addWidget(widget.native)
        return widget

    return create_widget


@pytest.fixture
def widget(open_widget):
    """The widget with Live off."""
    return open_widget()


@pytest.fixture
def live_widget(open_widget):
    """The widget with Live on."""
    return open_widget(live=True)


@pytest.fixture
def wait_until_idle(qtbot):
    def wait_for_widget(widget):
        qtbot.waitUntil(lambda: not widget.is_busy, timeout=JOB_TIMEOUT_MILLISECONDS)

    return wait_for_widget


@pytest.fixture
def run_segmentation(wait_until_idle):
    """Return a function that presses Segment, waits, and checks the preview or the error."""

    def press_segment(widget, expected_error=None):
        wait_until_idle(widget)
        widget.preview.segment_button.native.click()
        wait_until_idle(widget)
        assert widget.status.is_error == (expected_error is not None), widget.status.value
        if expected_error is None:
            snapshot = widget.inputs.get_snapshot()
            request = snapshot.work.create_request(snapshot.box)
            assert widget.preview.layers.is_up_to_date(snapshot, request), widget.status.value
        else:
            assert expected_error in widget.status.value

    return press_segment


@pytest.fixture
def disk():
    """One noise-free disk in a (48, 64) image, which every method segments exactly in 2D."""
    rows, columns = np.ogrid[:48, :64]
    is_inside = (rows - 24) ** 2 + (columns - 32) ** 2 < 14**2
    seeds = np.zeros(is_inside.shape, np.uint16)
    seeds[2:5, 2:20] = 1
    seeds[22:26, 30:34] = 2
    return SyntheticImage(is_inside * np.float32(200), seeds, is_inside + 1)


@pytest.fixture
def three_disks():
    return make_three_disks()


@pytest.fixture
def disk_layers(viewer_model, disk):
    """The image and the seeds of `disk`, as layers."""
    image = viewer_model.add_image(disk.image, name="disk")
    seeds = viewer_model.add_labels(disk.seeds, name="strokes")
    return image, seeds


@pytest.fixture
def solver_gate(monkeypatch):
    """Return an event. Until it is set, every solve blocks at a progress of 0.5."""
    gate = threading.Event()
    segment = gs.Session.segment

    def segment_after_gate(self, seeds, *, progress=None, **keywords):
        while not gate.wait(0.005):
            progress(0.5)
        return segment(self, seeds, progress=progress, **keywords)

    monkeypatch.setattr(gs.Session, "segment", segment_after_gate)
    yield gate
    gate.set()
