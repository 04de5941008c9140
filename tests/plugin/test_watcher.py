import pytest

from napari_graphseg.plugin.layers.watcher import LayerWatcher


@pytest.mark.parametrize("visible", [True, False])
def test_paint_fill_undo_and_redo_emit_changed(qtbot, disk_layers, visible):
    seeds = disk_layers[1]
    watcher = LayerWatcher()
    watcher.set_layers(seeds)
    for edit in (lambda: seeds.paint((9, 9), 3), lambda: seeds.fill((9, 9), 4)):
        with qtbot.waitSignal(watcher.changed):
            edit()
    seeds.visible = visible
    qtbot.waitUntil(lambda: not watcher.is_pending)
    for edit in (seeds.undo, seeds.redo):
        with qtbot.waitSignal(watcher.changed):
            edit()
    watcher.set_layers()
    with qtbot.assertNotEmitted(watcher.changed, wait=60):
        seeds.paint((9, 9), 5)
