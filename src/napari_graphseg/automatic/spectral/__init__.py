"""Spectral segmentation: the cartoon-texture cut of Casaca et al., and two normalized cuts.

All three partition a downsampled grid of cells, and then refine the boundaries at full resolution.
"""
