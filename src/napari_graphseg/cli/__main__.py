"""``python -m napari_graphseg.cli``, for when the ``graphseg`` script is not on ``PATH``."""

from napari_graphseg.cli import main

if __name__ == "__main__":
    raise SystemExit(main())
