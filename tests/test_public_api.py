"""The documented names of the first release, which programs may rely on."""

import inspect
from dataclasses import dataclass
from importlib import import_module

import numpy as np
import pytest
from skimage import segmentation

import napari_graphseg as gs
from napari_graphseg import metrics, samples
from napari_graphseg.automatic import AUTOMATIC_METHODS
from napari_graphseg.cli import main
from napari_graphseg.methods import METHODS, Method
from napari_graphseg.options import Options, describe, option

PUBLIC_NAMES = {
    "": """segment Session Result SparseSeeds auto_segment auto_seeds inpaint select_hole colorize
        Colorizer read_image read_seeds write_labels ImageFile random_walker warm_up TooLargeError
        ConvergenceError""",
    ".samples": "coins coffee nuclei",
    ".metrics": "score Overlap match_boundaries",
    ".io": "read_image read_seeds write_labels write_image ImageFile",
    ".methods": "METHODS Method",
    ".options": "Options option describe",
    ".workspace.replay": "replay",
    ".workspace.saving": "load_work save_work refer_to_image",
    ".workspace.source": "Source",
    ".workspace.work": "Work",
    ".solvers.eigen": "eigenpairs",
}
# Parameters before "*" are positional, in that order. Those after it are passed by keyword.
SIGNATURES = {
    ":segment": "image seeds method * spacing channel_axis mask memory store progress",
    ":Session": "image method * spacing channel_axis mask memory store",
    ":SparseSeeds": "points labels shape *",
    ":Result": "labels * find_confidence",
    ":auto_segment": "image method * n_labels spacing channel_axis time_axis progress",
    ":auto_seeds": "image * n_labels spacing channel_axis time_axis progress",
    ":inpaint": "image hole * channel_axis progress",
    ":select_hole": "image seeds * spacing channel_axis progress",
    ":colorize": "image seeds colors method * spacing channel_axis progress",
    ":Colorizer": "image method * spacing channel_axis",
    ":warm_up": "method *",
    ":read_image": "path * axes lazy series",
    ":read_seeds": "path like *",
    ":write_labels": "path labels like *",
    ":ImageFile": "data axes spacing units *",
    ".metrics:score": "truth labels where * spacing",
    ".methods:Method": "name title summary options module * bytes_per_pixel",
    ".workspace.saving:save_work": "path work *",
    ".workspace.saving:refer_to_image": "source paths *",
    ".workspace.source:Source": "* arrays names roles spacing",
    ".workspace.work:Work": "* source seeds",
}
EDGE_OPTIONS = "rgb edges boundaries sigma superpixels"
SEEDED_OPTIONS = {
    "adaptive": "rgb lookalikes boundary sigma prior sam snap sam_model",
    "random-walker": f"{EDGE_OPTIONS} beta",
    "laplacian-coordinates": f"{EDGE_OPTIONS} beta soft stiffness first_order",
    "graph-cut": f"{EDGE_OPTIONS} beta regions",
    "power-watershed": f"{EDGE_OPTIONS} levels reconstruct",
    "forest-kruskal": EDGE_OPTIONS,
    "forest-prim": EDGE_OPTIONS,
}
AUTOMATIC_OPTIONS = """preset detail fill graph distance eigensolver diffusion_time dimension_rule
    dimensions p fidelity linkage sweeps min_region cells chroma limit eta texture_cost steps
    strokes contrast radius contour layers"""
COMMAND_FLAGS = {
    "segment": """-o --method --quiet --debug --mask --overlay --table --confidence --channels
        --axes --spacing --unit --series --points-in --same-seeds --memory --scheduler --prior""",
    "auto": "-o -n --method",
    "run": "-o",
    "score": "--ignore --foreground --same-truth",
    "inpaint": "-o --strokes --same-hole",
    "colorize": "-o --color",
    "demo": "--no-viewer",
}


@pytest.mark.parametrize("module_name", PUBLIC_NAMES)
def test_public_names_exist(module_name):
    module = import_module(f"napari_graphseg{module_name}")
    assert [name for name in PUBLIC_NAMES[module_name].split() if not hasattr(module, name)] == []


@pytest.mark.parametrize("path", SIGNATURES)
def test_signatures_accept_documented_parameters(path):
    module_name, name = path.split(":")
    function = getattr(import_module(f"napari_graphseg{module_name}"), name)
    positional, keywords = (names.split() for names in SIGNATURES[path].split("*"))
    signature = inspect.signature(function)
    assert list(signature.parameters)[: len(positional)] == positional
    assert set(keywords) <= set(signature.parameters)
    signature.bind_partial(*positional, **dict.fromkeys(keywords))


def test_random_walker_has_the_signature_of_scikit_image():
    def get_defaults(function):
        parameters = inspect.signature(function).parameters
        return [(name, parameter.default) for name, parameter in parameters.items()]

    assert get_defaults(gs.random_walker) == get_defaults(segmentation.random_walker)


def test_documented_errors_are_value_errors():
    assert issubclass(gs.TooLargeError, ValueError)
    assert issubclass(gs.ConvergenceError, ValueError)


@pytest.mark.parametrize("method_name", SEEDED_OPTIONS)
def test_seeded_methods_keep_their_options(method_name):
    declared = {spec.name for spec in describe(METHODS[method_name].options)}
    assert set(SEEDED_OPTIONS[method_name].split()) <= declared


def test_options_keep_their_choices():
    specs = {spec.name: spec for method in METHODS.values() for spec in describe(method.options)}
    assert {"edges", "dark-membranes", "bright-membranes"} <= set(specs["boundary"].choices)
    edge_models = {"step", "dark-membrane", "bright-membrane", "inner-product"}
    assert edge_models <= set(specs["edges"].choices)


def test_automatic_methods_keep_their_names_and_options():
    assert {"sift", "spectral", "ncut", "multiscale-ncut"} <= set(AUTOMATIC_METHODS)
    methods = AUTOMATIC_METHODS.values()
    declared = {spec.name for method in methods for spec in describe(method.options)}
    assert set(AUTOMATIC_OPTIONS.split()) <= declared


@pytest.mark.parametrize("command", COMMAND_FLAGS)
def test_commands_keep_their_flags(command, capsys):
    try:
        status = main([command, "--help"])
    except SystemExit as exit_request:
        status = exit_request.code
    help_tokens = capsys.readouterr().out.replace(",", " ").split()
    assert status == 0
    assert set(COMMAND_FLAGS[command].split()) <= set(help_tokens)


def test_result_and_score_attributes():
    coins = samples.coins()
    session = gs.Session(coins.image, spacing=coins.spacing)
    result = session.segment(coins.seeds)
    assert session.blockwise is False
    assert isinstance(result.note, str)
    for array in (result.labels, result.confidence, result.maps["boundaries"]()):
        assert array.shape == coins.seeds.shape
    assert set(metrics.score(truth=result.labels, labels=result.labels)) >= {
        *("iou", "dice", "rand_index", "gce"),
        *("variation_of_information", "covering", "boundary_f", "bde"),
    }


def test_image_file_attributes():
    units = {"Y": "millimeter", "X": "micrometer"}
    image = gs.ImageFile(np.zeros((4, 5)), "YX", {"Y": 0.002, "X": 1.0}, units)
    assert image.palette is None
    assert image.in_one_unit().spacing == pytest.approx({"Y": 2, "X": 1})
    assert image.with_spacing((3, 4), "um").units == dict.fromkeys("YX", "micrometer")


def test_automatic_result_attributes():
    (seeding,) = gs.auto_segment(samples.coins().image[:120, :160], n_labels=2).seedings
    assert len(seeding.points) == len(seeding.labels)
    for name in ("embedding", "regularised", "eigenvalues"):
        assert len(getattr(seeding, name))


def test_restoration_options_and_attributes():
    image = np.random.default_rng(0).random((32, 32))
    strokes = np.zeros(image.shape, np.uint8)
    strokes[4, 4:20] = 1
    strokes[28, 4:20] = 2
    hole = gs.select_hole(image, strokes, margin=0)
    assert gs.inpaint(image, strokes == 2, patch_radius=2, search_radius=8).shape == hole.shape
    colorizer = gs.Colorizer(image, "projection", blend=0.5, black=0, white=1)
    colorized = colorizer.colorize(strokes, {1: (1, 0, 0), 2: (0, 0, 1)}, moved={})
    assert colorized.rgb.shape == (32, 32, 3)
    assert len(colorized.layout.controls)


@dataclass(frozen=True, kw_only=True)
class ThresholdOptions(Options):
    level: float = option(0.5, "The threshold.", low=0.0, high=1.0)


def prepare(image, options):
    """The entry point of the extension method below."""
    assert (image.spacing, image.mask, image.size) == ((1.0, 1.0), None, 16)

    def segment(seeds, progress):
        assert seeds.dense().max() == 2
        labels = 1 + (image.values[0] > options.level)
        return gs.Result(labels, find_confidence=lambda: np.ones(image.size))

    return segment


def test_a_method_can_be_registered(monkeypatch):
    method = Method("threshold", "Threshold", "", ThresholdOptions, __name__, bytes_per_pixel=8)
    monkeypatch.setitem(METHODS, "threshold", method)
    seeds = np.zeros((4, 4), np.uint8)
    seeds[0, :2] = 7, 5
    result = gs.segment(np.eye(4), seeds, "threshold", level=0.4)
    np.testing.assert_array_equal(result.labels, 5 + 2 * np.eye(4))
