"""The undo history of napari layers."""
