"""Score the spectral cut beside its baselines, and time its eigensolver beside SciPy's."""

import argparse
import signal
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import ArpackNoConvergence, eigsh
from skimage import data, transform

import napari_graphseg as gs
from benchmarks.datasets import Case, read_berkeley_images
from benchmarks.features.definitions import run_skimage_ncut
from benchmarks.peers import run_felzenszwalb
from benchmarks.real_images import iter_multichannel_planes, iter_multichannel_volumes
from benchmarks.scoring import (
    REGION_SCORE_NAMES,
    compute_region_scores,
    print_table_header,
    print_table_row,
)
from benchmarks.timing import read_clocks, time_call
from napari_graphseg.automatic.spectral.affinity import build_cartoon_graph
from napari_graphseg.metrics import BoundaryMatch, match_boundaries
from napari_graphseg.solvers.eigen import eigenpairs

_PEER_TIMEOUT_SECONDS = 12
_ETA = 5  # the parameter of the inner-product weights


def segment_image(image: np.ndarray, method: str, **options: Any) -> np.ndarray:
    return gs.auto_segment(image, method, channel_axis=-1, **options).labels


SEGMENTERS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "spectral": partial(segment_image, method="spectral"),
    "paper": partial(segment_image, method="spectral", preset="paper", chroma=1),
    "ncut": partial(segment_image, method="ncut"),
    "multiscale-ncut": partial(segment_image, method="multiscale-ncut"),
    "ncut-tuned": partial(segment_image, method="ncut", contrast=0.04, chroma=2.5, limit=0.15),
    "felzenszwalb": run_felzenszwalb,
}


def configure_parser(parser: argparse.ArgumentParser) -> None:
    modes = parser.add_subparsers(dest="mode", required=True)
    accuracy = modes.add_parser("accuracy", help="region and boundary scores, and time per image")
    accuracy.add_argument("directory", type=Path, metavar="BERKELEY")
    accuracy.add_argument("--only", nargs="+", choices=SEGMENTERS, default=list(SEGMENTERS))
    accuracy.add_argument("--count", type=int, help="number of images; default: all")
    channels = modes.add_parser("channels", help="times with 7 channels, beside scikit-image's")
    channels.add_argument("directory", type=Path, metavar="CASES")
    eigen = modes.add_parser("eigen", help="the Fiedler vector beside SciPy's eigsh")
    eigen.add_argument("--side", type=int, default=1024)


def run_benchmark(arguments: argparse.Namespace) -> None:
    if arguments.mode == "eigen":
        report_eigensolver_speed(arguments.side)
        return
    if arguments.mode == "channels":
        report_multichannel_speed(arguments.directory)
        return
    samples = list(read_berkeley_images(arguments.directory, slice(arguments.count)))
    print_table_header(
        "Method",
        *REGION_SCORE_NAMES,
        *("Covering, held out", "Precision", "Recall", "F", "Regions", "Seconds", "CPU seconds"),
    )
    for name in arguments.only:
        print_table_row(name, score_segmenter(SEGMENTERS[name], samples))


def score_segmenter(
    segment: Callable[[np.ndarray], np.ndarray], samples: list[tuple[np.ndarray, list[np.ndarray]]]
) -> list[float]:
    """Return a table row. Boundary scores are pooled, and every second image is held out."""
    first_image, _ = samples[0]
    segment(first_image)  # Compile the kernels.
    region_scores = []
    region_counts = []
    durations = []
    boundaries = BoundaryMatch()
    for image, truths in samples:
        start_times = read_clocks()
        labels = segment(image)
        durations.append(read_clocks() - start_times)
        region_counts.append(labels.max())
        region_scores.append(compute_region_scores(truths, labels))
        boundaries += match_boundaries(truths, labels)
    held_out_scores = np.mean(region_scores[1::2] or region_scores, axis=0)
    return [
        *np.mean(region_scores, axis=0),
        held_out_scores[REGION_SCORE_NAMES.index("Covering")],
        boundaries.precision,
        boundaries.recall,
        boundaries.f,
        np.mean(region_counts),
        *np.mean(durations, axis=0),
    ]


def report_multichannel_speed(directory: Path) -> None:
    """Time ``spectral`` beside scikit-image's normalized cut of superpixels."""
    for name, image in [
        *iter_multichannel_planes(directory),
        *iter_multichannel_volumes(directory),
    ]:
        no_labels = np.zeros(image.shape[:-1], np.uint8)
        case = Case(name, image, no_labels, no_labels, 0, (1.0,) * no_labels.ndim, -1)
        seconds, _ = time_call(partial(segment_image, image, "spectral"), 3)
        peer_seconds, has_converged = time_call(partial(run_peer, case))
        print(
            f"{name:36}{image.shape!s:18}{seconds:5.2f} s, peer {peer_seconds:5.2f} s: "
            f"{peer_seconds / seconds:.1f}x{'' if has_converged else ' (unfinished)'}",
            flush=True,
        )


def raise_timeout(*_arguments: object) -> None:
    raise TimeoutError


def run_peer(case: Case) -> bool:
    """Return whether scikit-image's normalized cut converged within `_PEER_TIMEOUT_SECONDS`."""
    signal.signal(signal.SIGALRM, raise_timeout)
    signal.alarm(_PEER_TIMEOUT_SECONDS)
    try:
        run_skimage_ncut(case)
    except (ArpackNoConvergence, TimeoutError):
        return False
    finally:
        signal.alarm(0)
    return True


def report_eigensolver_speed(side: int) -> None:
    """Time the Fiedler vector of a photograph's inner-product graph, including solver setup."""
    image = transform.resize(data.camera(), (side, side)).astype(np.float32)[None]
    eigenpairs(build_cartoon_graph(image[:, :64, :64], (1, 1), _ETA), 1)  # Compile the kernels.
    graph = build_cartoon_graph(image, (1, 1), _ETA)
    start_times = read_clocks()
    (eigenvalue,), (eigenvector,) = eigenpairs(graph, 1)
    durations = read_clocks() - start_times
    print("Times are wall-clock and CPU seconds.")
    print(f"eigenpairs {durations.round(2)}, eigenvalue {eigenvalue:.6e}", flush=True)

    adjacency = graph.to_matrix()
    degrees = sparse.diags_array(adjacency.sum(axis=1), format="csc")
    laplacian = sparse.csc_array(degrees - adjacency)
    start_times = read_clocks()
    peer_values, peer_vectors = eigsh(laplacian, 2, degrees, sigma=-1e-9, tol=1e-3)
    peer_durations = read_clocks() - start_times
    expected = peer_vectors[:, peer_values.argmax()]
    expected = expected * np.sign(expected @ (degrees @ eigenvector))
    mismatch = np.mean((expected > 0) != (eigenvector > 0))
    print(f"eigsh {peer_durations.round(2)}, eigenvalue {peer_values.max():.6e}")
    print(f"Speedup {(peer_durations / durations).round(1)}; {mismatch:.4%} of the signs differ")
