"""Save and load the weights that training continues from."""

from pathlib import Path

import torch

from training.network import StrokeNetwork


def save_checkpoint(network: StrokeNetwork, path: Path) -> None:
    """Replace `path` atomically with the weights, kernels as float16."""
    state = {name: value.cpu() for name, value in network.state_dict().items()}
    temporary_path = path.with_suffix(".partial")
    torch.save({k: v.half() if v.ndim > 1 else v for k, v in state.items()}, temporary_path)
    temporary_path.replace(path)


def load_network(path: Path, ndim: int) -> StrokeNetwork:
    """Load a file that `save_checkpoint` wrote."""
    network = StrokeNetwork(ndim)
    network.load_state_dict(torch.load(path, "cpu", weights_only=True))
    return network
