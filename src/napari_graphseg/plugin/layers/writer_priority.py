"""Makes napari save Labels layers with this plugin's writer, which retains their geometry."""

import npe2

_PLUGIN_NAME = "napari-graphseg"


def prioritize_labels_writer() -> None:
    """Rank this plugin's writer before the others that accept the same file extension.

    napari's built-in writer also accepts ``.tif``, and drops the voxel size. npe2 breaks that tie
    by the order in which it discovered the plugins, and has neither a manifest field nor a public
    function for a priority. If its private index changes, this function does nothing.
    """
    index = getattr(npe2.PluginManager.instance(), "_contrib", None)
    entries = getattr(index, "_writers", [])
    entries.sort(key=lambda entry: entry[-1].plugin_name != _PLUGIN_NAME)
