"""Train the 2D or 3D network on generated samples for a fixed time.

python -m training.train 2 checkpoint-2d.pt --seconds 600 --initial training/weights/objects.pt

The defaults suit a GPU. For a CPU, add for example `--batches 128x8 --workers 0 --textures 64`.
"""

import argparse
import itertools
import time
from collections.abc import Iterator
from pathlib import Path

import torch

from training.checkpoints import load_network, save_checkpoint
from training.generator.batches import BatchSource
from training.generator.samples import SamplePool
from training.generator.textures import TextureBank
from training.losses import LOSS_WEIGHTS, compute_losses
from training.network import StrokeNetwork
from training.optimizer import Muon

DEFAULT_BATCHES = {2: ["128x224", "256x64", "64x384"], 3: ["48x32", "64x16"]}
POOL_BATCH_COUNT = 50
WARMUP_STEP_COUNT = 100
WEIGHT_DECAY = 0.03
ADAM_BETAS = (0.9, 0.98)
MAX_GRADIENT_NORM = 1.0
REPORT_SECONDS = 30


def parse_options(arguments: list[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("ndim", type=int, choices=(2, 3))
    add("output", type=Path, help="checkpoint file, rewritten at each report")
    add("--seconds", type=float, required=True, help="duration, including the start-up")
    add("--initial", type=Path, help="checkpoint to continue from")
    add("--only", metavar="MODULE", help="train only this module, such as encoder.edge_head")
    add("--only-classes", action="store_true", help="train for classes, not for painted objects")
    add("--batches", nargs="+", metavar="SIDExCOUNT", help="batch shapes, used in turn")
    add("--workers", type=int, default=5, help="generator processes for each batch shape")
    add("--textures", type=int, default=512, help="size of the texture bank")
    add("--learning-rate", type=float, default=3e-3)
    add("--decay", type=float, default=0.5, help="final fraction of the time with a falling rate")
    add("--seed", type=int, default=0, help="use another for each continuation")
    return parser.parse_args(arguments)


def build_optimizers(network: StrokeNetwork) -> list[torch.optim.Optimizer]:
    """Build Muon for the kernels of the U-Nets, and AdamW for the other trainable parameters."""
    kernels: list[torch.Tensor] = []
    others: list[torch.Tensor] = []
    for name, parameter in network.named_parameters():
        is_kernel = ".unet." in name and parameter.ndim > 2
        if parameter.requires_grad:
            (kernels if is_kernel else others).append(parameter)
    adam = torch.optim.AdamW(others, betas=ADAM_BETAS, weight_decay=WEIGHT_DECAY)
    return [Muon(kernels, WEIGHT_DECAY), adam] if kernels else [adam]


def schedule_rates(options: argparse.Namespace, deadline: float) -> Iterator[float]:
    """Yield a learning rate for each step until `deadline`, and at least one."""
    for step in itertools.count(1):
        remaining = max(deadline - time.monotonic(), 0) / options.seconds
        if remaining == 0 and step > 1:
            return
        warmup = min(step / WARMUP_STEP_COUNT, 1)
        yield options.learning_rate * warmup * min(remaining / options.decay, 1)


def train_network(
    network: StrokeNetwork, sources: list[BatchSource], rates: Iterator[float], output: Path
) -> None:
    """Take one step for each of `rates`, and report and save every `REPORT_SECONDS`."""
    optimizers = build_optimizers(network)
    report_time = time.monotonic()
    history: list[torch.Tensor] = []
    sample_count = 0

    def report_progress(step: int) -> None:
        means = torch.stack(history).mean(0).tolist()
        losses = " ".join(f"{k} {v:.3f}" for k, v in zip(LOSS_WEIGHTS, means, strict=True))
        scene_counts = [source.pool.generated_count for source in sources]
        print(
            f"{network.ndim}D step {step}, {sample_count} images of {scene_counts} scenes: {losses}"
        )
        save_checkpoint(network, output)

    for step, (rate, source) in enumerate(zip(rates, itertools.cycle(sources)), 1):
        if history and time.monotonic() - report_time > REPORT_SECONDS:
            report_progress(step - 1)
            report_time = time.monotonic()
            history.clear()
        losses = compute_losses(network, source.draw_batch())
        terms = [weight * losses[name] for name, weight in LOSS_WEIGHTS.items()]
        torch.stack(terms).sum().backward()
        torch.nn.utils.clip_grad_norm_(network.parameters(), MAX_GRADIENT_NORM)
        for optimizer in optimizers:
            for group in optimizer.param_groups:
                group["lr"] = rate
            optimizer.step()
        network.zero_grad()
        history.append(torch.stack([losses[name].detach() for name in LOSS_WEIGHTS]))
        sample_count += source.batch_size
    report_progress(step)


def main(arguments: list[str] | None = None) -> None:
    options = parse_options(arguments)
    deadline = time.monotonic() + options.seconds
    ndim = options.ndim
    torch.manual_seed(options.seed)
    pools = []
    for index, batch_shape in enumerate(options.batches or DEFAULT_BATCHES[ndim]):
        side, batch_size = map(int, batch_shape.split("x"))
        seed = 100 * options.seed + index
        pool = SamplePool((side,) * ndim, POOL_BATCH_COUNT * batch_size, seed, options.only_classes)
        pool.start_workers(options.workers)
        pools.append((pool, batch_size))
    try:
        device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
        torch.backends.cudnn.benchmark = True
        network = load_network(options.initial, ndim) if options.initial else StrokeNetwork(ndim)
        memory_format = torch.channels_last if ndim == 2 else torch.channels_last_3d
        network.to(device, memory_format=memory_format)
        if options.only:
            network.requires_grad_(False).eval()
            network.get_submodule(options.only).requires_grad_(True).train()
        bank = TextureBank(ndim, options.textures, device)
        sources = [BatchSource(pool, batch_size, bank) for pool, batch_size in pools]
        train_network(network, sources, schedule_rates(options, deadline), options.output)
    finally:
        for pool, _ in pools:
            pool.stop_workers()


if __name__ == "__main__":
    main()
