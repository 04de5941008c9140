"""Creating, finding, converting and observing napari layers."""
