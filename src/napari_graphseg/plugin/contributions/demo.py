"""The viewer that ``graphseg demo`` opens."""

import napari

from napari_graphseg.plugin.segment.widget import SegmentWidget


def start_demo(viewer: napari.Viewer) -> SegmentWidget:
    """Open the coins sample and the widget in a viewer, which starts segmenting."""
    _, seeds = viewer.open_sample("napari-graphseg", "coins")
    seeds.brush_size = 5
    seeds.mode = "paint"
    _, widget = viewer.window.add_plugin_dock_widget("napari-graphseg", "Segment from seeds")
    return widget


def run_demo() -> None:
    """Show the demo until its window is closed."""
    start_demo(napari.Viewer(title="GraphSeg demo"))
    napari.run()
