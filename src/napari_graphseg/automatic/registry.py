"""The registry of automatic methods. To add one, add an `AutomaticMethod` entry."""

from napari_graphseg.automatic.base import AutomaticMethod
from napari_graphseg.automatic.sift.options import SIFT_METHOD
from napari_graphseg.automatic.spectral.options import SPECTRAL_METHODS
from napari_graphseg.errors import InvalidInputError

AUTOMATIC_METHODS = {method.name: method for method in (SIFT_METHOD, *SPECTRAL_METHODS)}
DEFAULT_AUTOMATIC_METHOD = SIFT_METHOD.name


def get_automatic_method(name: str | None) -> AutomaticMethod:
    """Return the automatic method called `name`, or the default method for None.

    Raises
    ------
    InvalidInputError
        If `name` is not in `AUTOMATIC_METHODS`.
    """
    name = DEFAULT_AUTOMATIC_METHOD if name is None else name
    if name not in AUTOMATIC_METHODS:
        raise InvalidInputError(
            f"Unknown method {name!r}: expected one of {', '.join(AUTOMATIC_METHODS)}."
        )
    return AUTOMATIC_METHODS[name]
