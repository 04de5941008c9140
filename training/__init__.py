"""Train the networks that napari-graphseg ships, on generated images only."""
