"""Direct solvers, against which the tests compare the iterative ones."""

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu


def solve_random_walker_direct(weights, seed_indices, seed_labels, prior_weights=None, priors=None):
    """Return the (K, N) random-walker probabilities of a sparse weight matrix, by LU."""
    is_unseeded, probabilities = _encode_seeds(weights.shape[0], seed_indices, seed_labels)
    diagonal = weights.sum(axis=1)
    source = weights @ probabilities
    if prior_weights is not None:
        diagonal = diagonal + prior_weights
        source = source + (prior_weights * priors).T
    matrix = sparse.csr_array(sparse.diags_array(diagonal) - weights)[is_unseeded][:, is_unseeded]
    if is_unseeded.any():
        probabilities[is_unseeded] = splu(sparse.csc_array(matrix)).solve(source[is_unseeded])
    return probabilities.T


def solve_coordinates_direct(weights, seed_indices, seed_labels, stiffness=None):
    """Return the (K, N) Laplacian Coordinates of a sparse weight matrix, by LU of L²."""
    is_unseeded, scores = _encode_seeds(weights.shape[0], seed_indices, seed_labels)
    laplacian = sparse.diags_array(weights.sum(axis=1)) - weights
    bilaplacian = sparse.csr_array(laplacian @ laplacian)
    if stiffness is not None:
        matrix = sparse.csc_array(bilaplacian + sparse.diags_array(stiffness * ~is_unseeded))
        return splu(matrix).solve(stiffness * scores).T
    matrix = sparse.csc_array(bilaplacian[is_unseeded][:, is_unseeded])
    scores[is_unseeded] = splu(matrix).solve(-(bilaplacian @ scores)[is_unseeded])
    return scores.T


def _encode_seeds(node_count, seed_indices, seed_labels):
    """Return the mask of the unseeded nodes, and the (N, K) one-hot labels of the seeds."""
    is_unseeded = np.ones(node_count, bool)
    is_unseeded[seed_indices] = False
    one_hot = np.zeros((node_count, seed_labels.max()))
    one_hot[seed_indices, seed_labels - 1] = 1
    return is_unseeded, one_hot
