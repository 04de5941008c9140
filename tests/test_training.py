"""The generator, a short training run, and the ONNX export."""

from pathlib import Path
from unittest.mock import patch

import numpy as np
import pytest
from scipy import ndimage as ndi

torch = pytest.importorskip("torch")
pytest.importorskip("onnx")

import onnxruntime  # noqa: E402

from napari_graphseg.network.runtime import WEIGHTS_DIRECTORY  # noqa: E402
from training import export, preview, train  # noqa: E402
from training.checkpoints import load_network, save_checkpoint  # noqa: E402
from training.generator import samples  # noqa: E402
from training.generator.batches import BatchSource  # noqa: E402
from training.generator.measurements import compute_boundary_distance  # noqa: E402
from training.generator.recipes import RECIPES  # noqa: E402
from training.generator.textures import TextureBank  # noqa: E402
from training.losses import compute_losses  # noqa: E402
from training.network import StrokeNetwork, fit_prototypes  # noqa: E402

SHAPES = [(64, 64), (32, 32, 32)]


def build_source(shape, batch_size):
    torch.manual_seed(0)
    bank = TextureBank(len(shape), 4, torch.device("cpu"))
    return BatchSource(samples.SamplePool(shape, 2 * batch_size, seed=0), batch_size, bank)


@pytest.mark.parametrize("shape", [(1, 40, 50), (20, 24, 28)])
def test_boundary_distance_approximates_euclidean_distance(shape):
    mask = ndi.gaussian_filter(np.random.default_rng(0).normal(size=shape), 4) > 0
    expected = ndi.distance_transform_edt(mask) + ndi.distance_transform_edt(~mask) - 0.5
    np.testing.assert_allclose(compute_boundary_distance(mask), expected, rtol=0.13, atol=0.75)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("recipe", RECIPES, ids=lambda recipe: recipe.draw.__name__)
def test_strokes_lie_on_their_side_of_the_target(recipe, shape, monkeypatch):
    monkeypatch.setattr(samples, "choose_recipe", lambda sampler: recipe)
    for seed in range(5):
        sample = samples.generate_sample((seed,), shape)
        positive, negative = sample["strokes"]
        assert positive.any()
        assert not (positive & negative).any()
        # A simulated tremor shifts strokes by up to 2 pixels, with wraparound.
        assert ndi.maximum_filter(sample["target"], 5, mode="wrap")[positive].all()
        assert ndi.maximum_filter(~sample["target"], 5, mode="wrap")[negative].all()


def test_sample_depends_only_on_seed():
    first, second, other = (samples.generate_sample((seed,), SHAPES[0]) for seed in (1, 1, 2))
    for name, value in first.items():
        np.testing.assert_array_equal(value, second[name])
    assert not np.array_equal(first["instance"], other["instance"])


@pytest.mark.parametrize("shape", SHAPES)
def test_image_gradient_is_stronger_on_edges(shape):
    batch = build_source(shape, 12).draw_batch()
    gradient = sum(part.abs() for part in torch.gradient(batch.image, dim=(-2, -1))).sum(1)
    pairs = zip(gradient, batch.edges[:, 0] > 0, strict=True)
    assert np.median([image[edges].mean() / image[~edges].mean() for image, edges in pairs]) > 1.15


def test_training_reduces_loss_on_fixed_batch(tmp_path, monkeypatch):
    source = build_source(SHAPES[0], 2)
    batch = source.draw_batch()
    monkeypatch.setattr(source, "draw_batch", lambda: batch)
    network = StrokeNetwork(2)
    initial_loss = compute_losses(network, batch)["mask"].item()
    train.train_network(network, [source], iter([3e-3] * 12), tmp_path / "checkpoint.pt")
    assert compute_losses(network, batch)["mask"].item() < 0.7 * initial_loss


@pytest.mark.parametrize("ndim", [2, 3])
def test_short_run_writes_a_checkpoint(ndim, tmp_path):
    options = ["--seconds", "0.1", "--batches", "32x2", "--workers", "0", "--textures", "4"]
    train.main([str(ndim), str(tmp_path / "checkpoint.pt"), *options])
    state = load_network(tmp_path / "checkpoint.pt", ndim).state_dict()
    assert all(value.isfinite().all() for value in state.values())
    assert state["encoder.stem.1.num_batches_tracked"] > 0


@pytest.mark.parametrize(
    ("name", "is_shipped"), [("objects", True), ("classes", True), ("classes", False)]
)
def test_quantized_files_match_checkpoint(name, is_shipped, tmp_path, monkeypatch):
    checkpoint = Path(export.__file__).with_name("weights") / f"{name}.pt"
    directory = WEIGHTS_DIRECTORY / name if is_shipped else tmp_path
    if not is_shipped:
        monkeypatch.setattr(export, "CALIBRATION_SHAPE", (64, 64))
        export.main([str(checkpoint), str(directory), "--batches", "1"])
    network = load_network(checkpoint, 2).eval()
    batch = build_source((64, 96), 3).draw_batch()  # not the size that the export traced
    with torch.no_grad():
        features = network.encoder(batch.image)
        prototypes = fit_prototypes(features, batch.strokes)
        expected = network.decoder(features, prototypes, batch.strokes, batch.is_semantic)
    values = {key: value.numpy() for key, value in (vars(batch) | prototypes._asdict()).items()}
    for stage, (inputs, outputs) in export.STAGES.items():
        session = onnxruntime.InferenceSession(directory / f"{stage}.onnx")
        arrays = session.run(outputs, {key: values[key] for key in inputs})
        values |= zip(outputs, arrays, strict=True)
    for key, logits in (("edges", features.edges), ("logits", expected.logits)):
        errors = torch.from_numpy(values[key]).sigmoid() - logits.sigmoid()
        assert errors.abs().mean() < 0.02


def test_preview_writes_contact_sheet(tmp_path):
    from PIL import Image

    preview.main([str(tmp_path / "sheet.png"), *["--side", "32", "--rows", "2", "--columns", "3"]])
    with Image.open(tmp_path / "sheet.png") as sheet:
        assert sheet.size == (3 * (2 * 32 + 2), 2 * (32 + 2))


def test_only_option_freezes_other_modules(tmp_path):
    save_checkpoint(StrokeNetwork(2), tmp_path / "initial.pt")
    options = "--seconds 20 --batches 32x2 --workers 0 --textures 4 --only encoder.edge_head"
    arguments = ["2", str(tmp_path / "final.pt"), "--initial", str(tmp_path / "initial.pt")]
    with patch.object(train, "schedule_rates", return_value=iter([0.01] * 2)):
        train.main([*arguments, *options.split()])
    initial = load_network(tmp_path / "initial.pt", 2).state_dict()
    final = load_network(tmp_path / "final.pt", 2).state_dict()
    changed = {name for name, value in final.items() if not torch.equal(value, initial[name])}
    assert changed == {"encoder.edge_head.weight", "encoder.edge_head.bias"}
