"""Segmentation from examples: every object under its own id, and the application of a model."""
