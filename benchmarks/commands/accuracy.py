"""Score the default method on each suite, beside the best classical peer.

Running the peers takes about half an hour, so it requires --peers FILE, which caches their scores.
"""

import argparse
import json
from pathlib import Path

import numpy as np

from benchmarks.datasets import Case, list_suites, read_cases
from benchmarks.peers import SEEDED_PEERS
from benchmarks.scoring import compute_suite_score, segment_case
from benchmarks.strokes import SEED_STYLES

_RANDOM_SEED = 99


def configure_parser(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("cases", type=Path, metavar="CASES")
    parser.add_argument("--suites", nargs="+", help="default: all")
    parser.add_argument("--seeds", choices=SEED_STYLES, default="original", help="stroke style")
    parser.add_argument(
        "--lookalikes",
        nargs="*",
        default=["tissue-2d"],
        metavar="SUITE",
        help="the suites to run with lookalikes=True",
    )
    parser.add_argument("--peers", type=Path, metavar="FILE", help="JSON cache of peer scores")


def run_benchmark(arguments: argparse.Namespace) -> None:
    has_original_seeds = arguments.seeds == "original"
    all_suites = list_suites(arguments.cases)
    if "photos" in all_suites and has_original_seeds:
        all_suites.append("lasso")
    apply_style = SEED_STYLES[arguments.seeds]
    error_ratios = []
    for suite in arguments.suites or all_suites:
        cases = [apply_style(case, _RANDOM_SEED) for case in read_cases(arguments.cases, suite)]
        lookalikes = suite in arguments.lookalikes
        scores = [
            compute_suite_score(suite, case, segment_case(case, lookalikes=lookalikes))
            for case in cases
        ]
        line = f"{suite:12} {np.mean(scores):6.3f}"
        if len(scores) > 1:
            line += f" (every second case: {np.mean(scores[1::2]):.3f})"
        if arguments.peers:
            cache_key = suite if has_original_seeds else f"{suite}, {arguments.seeds}"
            peer_scores = get_cached_peer_scores(arguments.peers, cache_key, suite, cases)
            perfect_score = 0 if suite == "lasso" else 1
            best_peer = min(peer_scores, key=lambda name: abs(peer_scores[name] - perfect_score))
            peer_score = peer_scores[best_peer]
            error_ratios.append((np.mean(scores) - perfect_score) / (peer_score - perfect_score))
            line += f"  {best_peer}: {peer_score:.3f}  error ratio {error_ratios[-1]:.2f}"
        print(line, flush=True)
    if error_ratios:
        print(f"mean error ratio {np.mean(error_ratios):.2f}")


def get_cached_peer_scores(
    cache_path: Path, cache_key: str, suite: str, cases: list[Case]
) -> dict[str, float]:
    """Return the peer scores stored under `cache_key`, computing and storing them if absent."""
    cache = json.loads(cache_path.read_text()) if cache_path.exists() else {}
    if cache_key not in cache:
        cache[cache_key] = score_peers(suite, cases)
        cache_path.write_text(json.dumps(cache, indent=1))
    return cache[cache_key]


def score_peers(suite: str, cases: list[Case]) -> dict[str, float]:
    """Return the mean score of each peer that supports all of `cases`."""
    mean_scores = {}
    for name, run_peer in SEEDED_PEERS.items():
        results = [(case, run_peer(case)) for case in cases]
        if all(labels is not None for _, labels in results):
            scores = [compute_suite_score(suite, case, labels) for case, labels in results]
            mean_scores[name] = float(np.mean(scores))
    return mean_scores
