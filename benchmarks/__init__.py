"""Benchmarks of napari-graphseg. Run ``python -m benchmarks --help`` in a checkout."""
