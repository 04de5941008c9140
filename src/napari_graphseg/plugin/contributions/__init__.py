"""The readers, writers and sample data that the napari manifest declares."""
