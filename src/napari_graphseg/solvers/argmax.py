"""A streaming argmax over labels, which keeps only a few score vectors in memory."""

from collections.abc import Callable, Iterator
from functools import partial
from threading import Event, get_ident

import numpy as np

from napari_graphseg.core.parallel import get_thread_count, parallel_map, split_slabs
from napari_graphseg.core.progress import ProgressCallback

ScoreFunction = Callable[[int, ProgressCallback], np.ndarray]
"""``compute_score(label, progress)`` returns the (N,) float32 scores of one label."""

# Up to this many labels, the last score is 1 minus the others. With more, the errors of the
# others would accumulate in it.
_MAX_COMPLEMENT_LABEL_COUNT = 8
_MAX_CONCURRENT_NODE_COUNT = 1 << 24  # limits the memory of concurrent solves


class ArgmaxAccumulator:
    """The label with the highest score so far, at each node. Ties keep the earlier label.

    Attributes
    ----------
    labels : (N,) ndarray of int32

    Examples
    --------
    >>> argmax = ArgmaxAccumulator(2)
    >>> argmax.add_scores(1, np.float32([0.75, 0.25]))
    >>> argmax.add_scores(2, np.float32([0.25, 0.75]))
    >>> argmax.labels.tolist(), argmax.compute_margin().tolist()
    ([1, 2], [0.5, 0.5])
    """

    def __init__(self, node_count: int) -> None:
        self.labels = np.zeros(node_count, np.int32)
        self._best, self._second_best = np.full((2, node_count), -np.inf, np.float32)

    def add_scores(self, label: int, scores: np.ndarray) -> None:
        """Assign `label` to the nodes where its (N,) float32 `scores` are the highest so far."""

        def update_slab(slab: slice) -> None:
            best = self._best[slab]
            second_best = self._second_best[slab]
            np.putmask(self.labels[slab], scores[slab] > best, label)
            np.maximum(second_best, np.minimum(scores[slab], best), out=second_best)
            np.maximum(scores[slab], best, out=best)

        parallel_map(update_slab, split_slabs(scores.shape))

    def compute_margin(self) -> np.ndarray:
        """Return the highest score minus the second highest, at each node."""
        return self._best - self._second_best


def get_concurrent_solve_count(node_count: int) -> int:
    """Return the most labels that `iter_label_scores` solves at once on `node_count` nodes."""
    return max(min(get_thread_count(), _MAX_CONCURRENT_NODE_COUNT // node_count), 1)


def iter_label_scores(
    compute_score: ScoreFunction, label_count: int, node_count: int, progress: ProgressCallback
) -> Iterator[np.ndarray]:
    """Yield the scores of the labels 1..K in order, computing several in parallel.

    Parameters
    ----------
    compute_score : callable
        Computes one label's scores. The scores of all labels must sum to 1 at each node.
    label_count, node_count : int
        K and N.
    progress : callable
        Called on the calling thread only. If it raises, all running solves are canceled.
    """
    uses_complement = label_count <= _MAX_COMPLEMENT_LABEL_COUNT
    solve_count = label_count - 1 if uses_complement else label_count
    batch_size = get_concurrent_solve_count(node_count)
    calling_thread = get_ident()
    canceled = Event()

    def solve_label(batch: range, label: int) -> np.ndarray:
        def report_progress(fraction: float) -> None:
            if canceled.is_set():
                raise _SolveCanceledError
            if get_ident() == calling_thread:
                progress((batch[0] - 1 + fraction * len(batch)) / solve_count)

        try:
            return compute_score(label, report_progress)
        except _SolveCanceledError:
            return np.empty(0)  # discarded: `parallel_map` raises the original exception
        except BaseException:
            canceled.set()
            raise

    complement: np.ndarray | np.float32 = np.float32(1)
    for first_label in range(1, solve_count + 1, batch_size):
        batch = range(first_label, min(first_label + batch_size, solve_count + 1))
        for scores in parallel_map(partial(solve_label, batch), batch):
            if uses_complement:
                complement = complement - scores
            yield scores
    if uses_complement:
        yield complement if isinstance(complement, np.ndarray) else np.ones(node_count, np.float32)


def accumulate_argmax(label_scores: Iterator[np.ndarray]) -> ArgmaxAccumulator:
    """Return the argmax of the scores of the labels 1, 2, and so on. There must be at least one."""
    argmax = None
    for label, scores in enumerate(label_scores, 1):
        if argmax is None:
            argmax = ArgmaxAccumulator(len(scores))
        argmax.add_scores(label, scores)
    assert argmax is not None
    return argmax


class _SolveCanceledError(Exception):
    """Stops the solve of one label after the solve of another has raised an exception."""
