"""Move sample records to the training device, and turn them into inputs and targets."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from training.generator.acquisition import acquire_image
from training.generator.rendering import Records, look_up, render_specimen
from training.generator.samples import DISTANCE_STEP, VARIANT_COUNT, VARIANT_PREFIX, SamplePool
from training.generator.spectra import Grid
from training.generator.textures import TextureBank

BOUNDARY_DISTANCE = 1.0


@dataclass
class Batch:
    """Network inputs and targets. Images are (B, C, *shape), and flags are (B,) floats."""

    image: Tensor
    strokes: Tensor  # positive and negative, for the prototypes
    local_strokes: Tensor  # those that the decoder also receives
    is_semantic: Tensor
    is_countable: Tensor
    mask: Tensor
    class_mask: Tensor
    boundary: Tensor  # of the target's instances
    depth: Tensor
    edges: Tensor  # of all instances
    radius: Tensor  # of the instance


class BatchSource:
    """Renders batches from the records of `pool`."""

    def __init__(self, pool: SamplePool, batch_size: int, bank: TextureBank) -> None:
        self.pool = pool
        self.batch_size = batch_size
        self.bank = bank
        self.grid = Grid(pool.shape, bank.atlas.device)

    @torch.no_grad()
    def draw_batch(self) -> Batch:
        records = self._load_records()
        grid = self.grid
        image = acquire_image(render_specimen(records, grid, self.bank), records, grid)
        instance = records["instance"].long()
        mask = records["target"][:, None].float()
        distance = records["target_distance"][:, None] * DISTANCE_STEP
        radius = look_up(records["radii"], instance).clamp(min=1)
        is_boundary = distance < BOUNDARY_DISTANCE
        is_edge = records["distance"][:, None] < BOUNDARY_DISTANCE / DISTANCE_STEP
        strokes = records["strokes"].float()
        return Batch(
            image=image.nan_to_num(0, 0, 0),
            strokes=strokes,
            local_strokes=strokes * grid.expand(records["is_local"]),
            is_semantic=records["is_semantic"],
            is_countable=records["is_countable"],
            mask=mask,
            class_mask=records["class_mask"][:, None].float(),
            boundary=mask * is_boundary,
            depth=mask * (distance / radius).clamp(max=1),
            edges=(is_edge | is_boundary).float(),
            radius=radius,
        )

    def _load_records(self) -> Records:
        """Copy a batch to the device in one transfer, and view each field in it."""
        dtype = self.pool.dtype
        device = self.grid.device
        size = (self.batch_size, dtype.itemsize)
        staging = torch.empty(size, dtype=torch.uint8, pin_memory=device.type == "cuda")
        self.pool.draw_records(staging.numpy())
        data = staging.to(device, non_blocking=True)
        variant = int(self.pool.rng.integers(VARIANT_COUNT))
        records = {}
        for name, (field, offset, *_) in (dtype.fields or {}).items():
            element_type = torch.from_numpy(np.empty(0, field.base)).dtype
            values = data[:, offset : offset + field.itemsize].view(element_type)
            values = values.reshape(self.batch_size, *field.shape)
            if name.startswith(VARIANT_PREFIX):
                values = values[:, variant]
            records[name.removeprefix(VARIANT_PREFIX)] = values
        return records
