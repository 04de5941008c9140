"""Applies the examples of one image to others: models, and the images of a directory."""
