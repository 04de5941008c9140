"""The registry of seeded methods. Add one as a module with `prepare` and a `Method` entry."""

from napari_graphseg.errors import InvalidInputError
from napari_graphseg.methods.base import Method, MethodCapabilities, Segmenter
from napari_graphseg.methods.classical.options import CLASSICAL_METHODS
from napari_graphseg.methods.priors.options import ADAPTIVE_WITH_PRIORS

__all__ = ["DEFAULT_METHOD", "METHODS", "Method", "MethodCapabilities", "Segmenter", "get_method"]

METHODS: dict[str, Method] = {
    method.name: method for method in (ADAPTIVE_WITH_PRIORS, *CLASSICAL_METHODS)
}
DEFAULT_METHOD = ADAPTIVE_WITH_PRIORS.name


def get_method(name: str | None) -> Method:
    """Return the method that is registered as `name`, or the default method for None.

    Raises
    ------
    InvalidInputError
        If `name` is not in `METHODS`.
    """
    name = DEFAULT_METHOD if name is None else name
    if name not in METHODS:
        raise InvalidInputError(f"Unknown method {name!r}: expected one of {', '.join(METHODS)}.")
    return METHODS[name]
