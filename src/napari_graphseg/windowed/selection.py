"""Which jobs are solved in windows. Importing this module loads no solver."""

from collections.abc import Mapping

from napari_graphseg.methods import Method

MAX_WHOLE_IMAGE_PIXELS = 1 << 24
"""The pixel count above which a stroke does not start with a pass over the whole image."""

_GLOBAL_OPTIONS = ("lookalikes", "instances", "examples")  # these label unpainted objects too


def uses_windows(method: Method, options: Mapping[str, object], pixel_count: int) -> bool:
    """Return whether a job with the keyword arguments `options` first tries windows."""
    if pixel_count <= MAX_WHOLE_IMAGE_PIXELS or any(map(options.get, _GLOBAL_OPTIONS)):
        return False
    capabilities = method.get_capabilities(options)
    return capabilities.supports_unpainted_background and capabilities.supports_blockwise
