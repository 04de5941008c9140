"""Fit the coefficients of the adaptive method's graph, by gradient ascent on log IoU.

DATA has the directories ``cases`` and ``science``. The fit starts from
``methods/adaptive/coefficients.json`` and rewrites it. With --hold-out it writes nothing, and
scores the datasets that it left out. One adjoint solve gives the gradient of an example.
"""

import argparse
import json
from dataclasses import asdict
from pathlib import Path

import numpy as np
from scipy.special import expit

from benchmarks.adaptive_examples import NO_BACKGROUND, Example, Source, iter_examples
from napari_graphseg.methods.adaptive.coefficients import (
    COEFFICIENTS_PATH,
    GraphCoefficients,
    load_coefficients,
)
from napari_graphseg.methods.adaptive.inference import (
    BASELINE_PERCENTILE,
    PROBABILITY_FLOOR,
    RandomWalkerSolution,
)

SCIENCE_2D = (
    "acdc_scribbles",
    "corneal_endothelium",
    "deepcell_ecoli",
    "deepcell_two_channel",
    "emps",
    "imagegrains",
    "usiigaci",
)
SOURCES = {
    2: [
        *(Source(dataset, 3) for dataset in SCIENCE_2D),
        *(Source(dataset, 0.4, 2, NO_BACKGROUND) for dataset in SCIENCE_2D),
        Source("colon_ultrasound", 2),
        Source("photos", 10, 50),
        Source("lasso", 6, 50),
        Source("scenes", 2.5, 20),
        Source("nuclei-2d", 5, 6),
        Source("nuclei-2d", 0.5, 1, "white border"),
        Source("nuclei-2d", 1, 3, NO_BACKGROUND),
        Source("cells-em-2d", 2, 2),
        Source("cells-em-2d", 0.5, 3, "few"),
        Source("cells-em-2d", 0.7, 1, "gain"),
        Source("disks", 0.5, 6),
        Source("silhouettes", 1.5, 10),
        Source("filaments", 1, 8),
        Source("lines", 1, 8),
        Source("lines", 1, 8, NO_BACKGROUND),
    ],
    3: [
        Source("acdc_scribbles_3d", 1.5),
        Source("arabidopsis_cells_3d", 2),
        Source("lung_ct", 1),
        Source("urocell_mitochondria", 2),
        Source("urocell_mitochondria", 0.5, 1, NO_BACKGROUND),
        Source("nuclei-3d", 3.5),
        Source("neurons-3d", 3),
        Source("mri-3d", 2, 5),
        Source("mri-3d", 1, 5, "white border"),
        Source("balls", 1.5, 8),
        Source("lumps", 1, 6),
        Source("tubes", 1),
        Source("tubes", 0.7, 4, NO_BACKGROUND),
    ],
}
SHARPNESS = 3  # of the sigmoid that stands in for the threshold
IOU_FLOOR = 0.4
ADJOINT_TOLERANCE = 3e-2
LEARNING_RATE = 0.04
BIAS_RATE_FACTOR = 0.15
WEIGHT_DECAY = 2e-3
GRADIENT_NORM_FLOOR = 0.15


def compute_iou(example: Example, memberships: np.ndarray) -> tuple[float, np.ndarray]:
    """Return the IoU of each region's share in the object, and its derivative by those."""
    inside, outside = example.true_counts
    union = inside.sum() + memberships @ outside + 1e-6
    iou = float(memberships @ inside / union)
    return iou, (inside - iou * outside) / union


def compute_gradient(example: Example, coefficients: GraphCoefficients) -> np.ndarray:
    """Differentiate log IoU by the coefficients, in the order of `flatten_coefficients`."""
    features = example.features
    graph = features.graph
    solution = RandomWalkerSolution(features, coefficients)
    memberships = expit(SHARPNESS * solution.log_odds)
    iou, slopes = compute_iou(example, memberships)
    odds_slopes = slopes * SHARPNESS * memberships * (1 - memberships) / (iou + IOU_FLOOR)
    probabilities = np.array([solution.probability, 1 - solution.probability])
    source = np.float32(odds_slopes * (1 / (probabilities + PROBABILITY_FLOOR)).sum(axis=0))
    scale = np.abs(source).sum() / solution.conductances.mean() + np.float32(1e-12)
    guess = np.zeros_like(source)
    adjoint = scale * solution.system.solve(guess, source / scale, ADJOINT_TOLERANCE)
    steps = [
        row.take(graph.sources) - row.take(graph.targets) for row in (adjoint, probabilities[0])
    ]
    cost_slopes = steps[0] * steps[1] * solution.conductances * (1 - solution.edge_costs**2)
    threshold = np.percentile(solution.edge_costs[::7], 2 * BASELINE_PERCENTILE)
    is_baseline = solution.edge_costs <= threshold  # the other costs are relative to these
    cost_slopes[is_baseline] -= cost_slopes.sum() / is_baseline.sum()
    signs = np.float32([[1], [-1]])
    prior_slopes = signs * adjoint * probabilities[::-1] * solution.priors
    groups = zip(
        (cost_slopes, prior_slopes, signs * odds_slopes), vars(coefficients).values(), strict=True
    )
    return np.concatenate(
        [
            np.tensordot(features.evaluate_terms(tuple(terms)), each, each.ndim)
            for each, terms in groups
        ]
    )


def flatten_coefficients(coefficients: GraphCoefficients) -> np.ndarray:
    """List the values of all coefficients."""
    return np.array([value for terms in vars(coefficients).values() for value in terms.values()])


def replace_coefficients(coefficients: GraphCoefficients, values: np.ndarray) -> GraphCoefficients:
    """Invert `flatten_coefficients`."""
    iterator = iter(values.tolist())
    fields = vars(coefficients).values()
    return GraphCoefficients(*({name: next(iterator) for name in terms} for terms in fields))


def fit_coefficients(
    coefficients: GraphCoefficients, examples: dict[Source, list[Example]], step_count: int
) -> GraphCoefficients:
    """Run Adam on one random example at a time, and average the second half of the steps."""
    rng = np.random.default_rng(0)
    values = flatten_coefficients(coefficients).astype(float)
    rates = np.full(len(values), LEARNING_RATE)
    rates[-len(coefficients.biases) :] *= BIAS_RATE_FACTOR
    weights = np.array([source.weight for source in examples])
    groups = list(examples.values())
    mean = np.zeros_like(values)
    square = np.zeros_like(values)
    history = []
    for step in range(1, step_count + 1):
        group = groups[rng.choice(len(groups), p=weights / weights.sum())]
        example = group[rng.integers(len(group))]
        gradient = compute_gradient(example, replace_coefficients(coefficients, values))
        gradient /= np.linalg.norm(gradient) + GRADIENT_NORM_FLOOR  # so that no example dominates
        mean += 0.1 * (gradient - mean)
        square += max(0.003, 1 / step) * (gradient**2 - square)
        values = values * (1 - LEARNING_RATE * WEIGHT_DECAY)
        values += rates * mean / (np.sqrt(square) + 1e-4)
        history.append(values)
    return replace_coefficients(coefficients, np.mean(history[step_count // 2 :], axis=0).round(2))


def score_examples(examples: list[Example], coefficients: GraphCoefficients) -> float:
    """Return the mean IoU on the regions, before the borders are refined."""
    solutions = (RandomWalkerSolution(example.features, coefficients) for example in examples)
    pairs = zip(examples, solutions, strict=True)
    return float(np.mean([compute_iou(each, solution.log_odds > 0)[0] for each, solution in pairs]))


def configure_parser(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("data", type=Path, metavar="DATA")
    parser.add_argument("ndim", type=int, choices=SOURCES)
    parser.add_argument("--hold-out", nargs="+", default=[])
    parser.add_argument("--steps", type=int, default=4000)


def run_benchmark(arguments: argparse.Namespace) -> None:
    examples = {each: list(iter_examples(arguments.data, each)) for each in SOURCES[arguments.ndim]}
    held_out = [source for source in examples if source.dataset in arguments.hold_out]
    training = {source: group for source, group in examples.items() if source not in held_out}
    fitted = fit_coefficients(load_coefficients(arguments.ndim).graph, training, arguments.steps)
    for source in held_out or examples:
        iou = score_examples(examples[source], fitted)
        print(f"{source.dataset:22} {source.variant:14} IoU on regions {iou:.3f}")
    if not held_out:
        document = json.loads(COEFFICIENTS_PATH.read_text(encoding="utf-8"))
        document[f"{arguments.ndim}d"]["graph"] = asdict(fitted)
        COEFFICIENTS_PATH.write_text(json.dumps(document, indent=1) + "\n", encoding="utf-8")
