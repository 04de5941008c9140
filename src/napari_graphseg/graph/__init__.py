"""Convert images to weighted graphs: normalization, edge costs, seeds and regions.

Shapes in docstrings use C for channels, A for neighbor offsets and N for pixels. An ellipsis
stands for the spatial shape.
"""
