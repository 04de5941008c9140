"""Automatic seeds: SIFT keypoints, clustered in a diffusion map (Chahir et al.).

Equation numbers in this package refer to that paper.
"""
