"""Score and time `track_objects` on generated films, beside overlap linking and LapTrack."""

import argparse
import time
from collections import Counter
from dataclasses import replace
from itertools import count

import numpy as np

import napari_graphseg as gs
from benchmarks.films import Film, FilmSettings, generate_film, render_image
from napari_graphseg.tracking.detections import detect_objects
from napari_graphseg.tracking.prediction import predict_seeds

FILMS = {
    "drift": FilmSettings(drift=0.8),
    "crowded": FilmSettings(cell_count=220, speed=0.3, division_rate=0.015),
    "fast": FilmSettings(speed=1.0, persistence=0.8),
    "stage jumps": FilmSettings(stage_jump=4),
    "missed frames": FilmSettings(miss_rate=0.04),
    "3D": FilmSettings(shape=(24, 160, 160), spacing=(3, 1, 1), frame_count=20),
}
HELD_OUT_FILMS = {
    "rotation": FilmSettings(rotation=0.04, cell_count=100),
    "large daughters": FilmSettings(daughter_size=0.8, persistence=0, elongation=1),
    "small rods": FilmSettings(radius=4, elongation=2.5, cell_count=150, shape=(256, 256)),
    "sparse": FilmSettings(cell_count=6, radius=11, division_rate=0.05, speed=0.6),
}
DEVELOPMENT_SEED = 0
TEST_SEED = 10_000
_SCALING_FILM = FilmSettings(
    shape=(2048, 2048), cell_count=10_000, radius=4, division_rate=0.004, drift=0.1
)
_PROPAGATION_FILM = FilmSettings(
    shape=(160, 160), frame_count=12, cell_count=14, death_rate=0.03, division_rate=0.04
)
_PAINTED_COUNT = 5
_MIN_CELL_FRACTION = 0.25  # an object with less of its area on cells is on empty background

Node = tuple[int, int]
"""The frame and the true id of an object."""


def configure_parser(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "part", choices=["accuracy", "scaling", "propagation"], nargs="?", default="accuracy"
    )
    parser.add_argument("--films", type=int, default=3, help="the number of films of each kind")
    parser.add_argument("--method", default="adaptive", help="the method that propagation uses")
    parser.add_argument("--linkers", nargs="+", choices=LINKERS, default=list(LINKERS))
    parser.add_argument(
        "--development", action="store_true", help="use the films that constants were chosen on"
    )


def run_benchmark(arguments: argparse.Namespace) -> None:
    if arguments.part == "scaling":
        _measure_scaling(arguments.linkers)
    elif arguments.part == "propagation":
        _measure_propagation(arguments)
    else:
        _measure_accuracy(arguments)


def list_edges(labels: np.ndarray, parents: dict[int, int], truth: np.ndarray) -> set:
    """Return the (earlier, later) pairs of nodes along the tracks in `labels`."""
    last_nodes: dict[int, Node] = {}
    edges = set()
    for frame in range(len(labels)):
        true_ids, indices = np.unique(truth[frame], return_index=True)
        for true_id, track in zip(true_ids, labels[frame].ravel()[indices].tolist(), strict=True):
            if true_id:
                previous = last_nodes.get(track) or last_nodes.get(parents.get(track, 0))
                last_nodes[track] = frame, int(true_id)
                if previous:
                    edges.add((previous, last_nodes[track]))
    return edges


def link_with_graphseg(film: Film) -> set:
    tracks = gs.track_objects(film.labels, spacing=film.spacing)
    return list_edges(tracks.labels, tracks.parents, film.truth)


def link_by_overlap(film: Film) -> set:
    """Link each object to the one that it overlaps most. Two successors are a division."""
    edges = set()
    for frame in range(1, len(film.truth)):
        previous, current = film.truth[frame - 1 : frame + 1]
        is_shared = (previous > 0) & (current > 0)
        pairs = zip(previous[is_shared].tolist(), current[is_shared].tolist(), strict=True)
        successor_counts: Counter[int] = Counter()
        linked = set()
        for (source, target), _ in Counter(pairs).most_common():
            if target not in linked and successor_counts[source] < 2:
                edges.add(((frame - 1, source), (frame, target)))
                linked.add(target)
                successor_counts[source] += 1
    return edges


def link_with_laptrack(film: Film, **options: float) -> set:
    from laptrack import LapTrack

    frames = [detect_objects(frame, film.spacing) for frame in film.truth]
    graph = LapTrack(**options).predict([frame.positions for frame in frames])
    return {
        tuple((frame, int(frames[frame].ids[index])) for frame, index in sorted(edge))
        for edge in graph.edges
    }


LINKERS = {
    "graphseg": link_with_graphseg,
    "overlap": link_by_overlap,
    "laptrack": link_with_laptrack,
    "laptrack-splitting": lambda film: link_with_laptrack(film, splitting_cutoff=15**2),
}


def _list_divisions(edges: set) -> set:
    successors: dict[Node, set[Node]] = {}
    for source, target in edges:
        successors.setdefault(source, set()).add(target)
    return {(source, frozenset(nodes)) for source, nodes in successors.items() if len(nodes) > 1}


def _count_matches(expected: set, actual: set) -> list[int]:
    return [len(expected & actual), len(expected), len(actual)]


def _format_counts(counts: np.ndarray) -> str:
    return " | ".join(
        f"{100 * correct / expected:.1f} / {100 * correct / max(actual, 1):.1f}"
        for correct, expected, actual in counts
    )


def _measure_accuracy(arguments: argparse.Namespace) -> None:
    kinds = FILMS if arguments.development else FILMS | HELD_OUT_FILMS
    first_seed = DEVELOPMENT_SEED if arguments.development else TEST_SEED
    totals = {name: np.zeros((2, 3), int) for name in arguments.linkers}
    print("| film | linker | links: recall / precision (%) | divisions |\n|---|---|---|---|")
    for kind_index, (kind, settings) in enumerate(kinds.items()):
        counts = {name: np.zeros((2, 3), int) for name in arguments.linkers}
        for index in range(arguments.films):
            film = generate_film(settings, first_seed + 100 * kind_index + index)
            expected = list_edges(film.truth, film.parents, film.truth)
            for name in arguments.linkers:
                actual = LINKERS[name](film)
                counts[name][0] += _count_matches(expected, actual)
                counts[name][1] += _count_matches(*map(_list_divisions, (expected, actual)))
        for name in arguments.linkers:
            totals[name] += counts[name]
            print(f"| {kind} | {name} | {_format_counts(counts[name])} |", flush=True)
    for name, total in totals.items():
        print(f"| all, {total[0, 1]} links, {total[1, 1]} divisions | {name} |", end=" ")
        print(f"{_format_counts(total)} |")


def _measure_scaling(linkers: list[str]) -> None:
    """Time series of increasing length. They play one film forward and backward."""
    film = generate_film(replace(_SCALING_FILM, frame_count=5), TEST_SEED)
    labels = film.labels.astype(np.uint16)
    print(f"{len(np.unique(labels[0])) - 1} objects on the first frame")
    for frame_count in (5, 10, 20, 40):
        series = labels[np.abs((np.arange(frame_count) + 4) % 8 - 4)]
        start = time.process_time()
        gs.track_objects(series)
        seconds = time.process_time() - start
        print(
            f"{frame_count} frames: {seconds:.2f} s of CPU, {seconds / frame_count:.3f} per frame"
        )
    if "laptrack" in linkers:
        start = time.process_time()
        link_with_laptrack(film)
        print(f"LapTrack, 5 frames: {time.process_time() - start:.2f} s of CPU")


def _measure_propagation(arguments: argparse.Namespace) -> None:
    """Propagate a few cells of each rendered film, from their true masks on the first frame."""
    first_seed = DEVELOPMENT_SEED if arguments.development else TEST_SEED
    totals: Counter[str] = Counter()
    for seed in range(first_seed, first_seed + arguments.films):
        film = generate_film(_PROPAGATION_FILM, seed)
        totals.update(_score_propagation(film, render_image(film, seed), arguments.method))
    for name, total in totals.items():
        print(f"{name}: {total}")


def _score_propagation(film: Film, image: np.ndarray, method: str) -> Counter[str]:
    detections = detect_objects(film.truth[0], film.spacing)
    painted_ids = detections.ids[~detections.is_clipped][:_PAINTED_COUNT].tolist()
    labels = np.where(np.isin(film.truth[0], painted_ids), film.truth[0] + 1, 1)
    new_ids = count(int(film.truth.max()) + 2)
    true_ids = {true_id + 1: true_id for true_id in painted_ids}
    followed_ids = set(painted_ids)
    counts = Counter({"objects on empty background": 0, "cells with two ids": 0})
    for frame in range(1, len(image)):
        truth = film.truth[frame]
        prediction = predict_seeds(
            labels, image[frame - 1, ..., None], image[frame, ..., None], film.spacing, 1, new_ids
        )
        labels = np.ones_like(labels)
        if prediction.seeds.max() > 1:
            labels = gs.segment(image[frame], prediction.seeds, method).labels
        # A cell that has left the frame is not expected to be found when it returns.
        present_ids = set(np.unique(truth).tolist())
        daughters = {cell for cell in present_ids if film.parents.get(cell) in followed_ids}
        followed_ids = (followed_ids & present_ids) | daughters
        counts["expected objects"] += len(followed_ids)
        cells = []
        for label in np.unique(labels[labels > 1]).tolist():
            overlaps = np.bincount(truth[labels == label], minlength=2)
            cell = int(overlaps[1:].argmax()) + 1
            is_empty = overlaps[1:].sum() < _MIN_CELL_FRACTION * overlaps.sum()
            counts["objects on empty background"] += int(is_empty)
            counts["reported objects"] += 1
            # A new id is right if it is on a daughter of its parent's cell.
            mother = true_ids.get(prediction.parents.get(label, 0))
            if mother is not None and mother == film.parents.get(cell):
                true_ids[label] = cell
            has_left_sister = film.parents.get(cell, 0) == true_ids.get(label) and not any(
                film.parents.get(other) == film.parents[cell] for other in present_ids - {cell}
            )
            if has_left_sister:
                true_ids[label] = cell
            counts["objects with the right id"] += int(true_ids.get(label) == cell and not is_empty)
            cells.append(cell)
        counts["cells with two ids"] += len(cells) - len(set(cells))
        if not cells:
            break
    return counts
