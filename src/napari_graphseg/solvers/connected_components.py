"""The root lookup that the union-find kernels share."""

import numpy as np

from napari_graphseg.core.jit import jit_kernel


@jit_kernel
def find_root(parents: np.ndarray, node: np.uint32) -> np.uint32:
    """Return the root of `node` in a union-find forest, with path halving."""
    while parents[node] != node:
        parents[node] = parents[parents[node]]
        node = parents[node]
    return node
