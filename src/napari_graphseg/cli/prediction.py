"""The prediction of one file by a model, and the record from which a later run resumes."""

import argparse
import hashlib
import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from importlib.metadata import version
from math import prod
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from napari_graphseg.cli.batch import BatchItem
from napari_graphseg.cli.input_image import InputImage
from napari_graphseg.cli.outputs import validate_outputs, write_outputs
from napari_graphseg.cli.scratch_directory import open_scratch_directory
from napari_graphseg.core.frames import iter_frames
from napari_graphseg.core.progress import ProgressCallback, scale_progress
from napari_graphseg.core.result import FoundObjects
from napari_graphseg.io.atomic import write_atomically
from napari_graphseg.io.lazy_arrays import should_read_lazily
from napari_graphseg.io.paths import split_dataset_path
from napari_graphseg.measurement.objects import measure_labels
from napari_graphseg.measurement.table import MeasurementTable
from napari_graphseg.models import Model
from napari_graphseg.workspace.source import Source

_RECORD_DIRECTORY_NAME = ".graphseg-predictions"
_READING_FLAGS = ("axes", "spacing", "unit", "channels", "series", "level")
_PREDICTION_PROGRESS = 0.9


@dataclass(frozen=True, eq=False)
class PredictionRecord:
    """The `table` of one file, and the `notes` of its summary line."""

    table: MeasurementTable
    notes: list[str]

    def save(self, path: Path, digest: str) -> None:
        """Write the record as JSON, with the `digest` of all that it depends on."""
        content = {
            "digest": digest,
            "notes": self.notes,
            "columns": self.table.rows.to_dict("list"),
            "headers": dict(self.table.headers),
            "unit": self.table.unit,
        }
        with write_atomically(path) as temporary_path:
            temporary_path.write_text(json.dumps(content), encoding="utf-8")

    @classmethod
    def load(cls, path: Path, digest: str) -> Self | None:
        """Read a record. Return None if it is missing, corrupt or for another `digest`."""
        with suppress(OSError, KeyError, TypeError, ValueError):
            content = json.loads(path.read_bytes())
            if content["digest"] == digest:
                rows = pd.DataFrame(content["columns"])
                table = MeasurementTable(rows, content["headers"], content["unit"])
                return cls(table, [*content["notes"], "already done"])
        return None


@dataclass(frozen=True, eq=False)
class FilePredictor:
    """Applies `model`, whose file has `model_digest`, with the command line's `arguments`."""

    model: Model
    model_digest: str
    arguments: argparse.Namespace

    @classmethod
    def from_model(cls, model: Model, arguments: argparse.Namespace) -> Self:
        """Create the predictor of one run."""
        return cls(model, hashlib.sha256(model.to_bytes()).hexdigest(), arguments)

    def needs_blocks(self, item: BatchItem) -> bool:
        """Return whether the image of `item` exceeds the memory budget."""
        frame = InputImage.from_path(item.path, self.arguments).get_frame_file(0)
        return self.model.create_session(frame, memory=self.arguments.memory).blockwise

    def predict_file(self, item: BatchItem, progress: ProgressCallback) -> PredictionRecord:
        """Write the outputs of `item`, unless an earlier run did so from the same inputs."""
        labels_path = item.outputs["labels"]
        record_path = labels_path.parent / _RECORD_DIRECTORY_NAME / f"{labels_path.name}.json"
        digest = self._compute_digest(item.path)
        record = PredictionRecord.load(record_path, digest)
        if record is None or not all(path.exists() for path in item.outputs.values()):
            image = InputImage.from_path(item.path, self.arguments)
            validate_outputs(item, image.file)
            record_path.unlink(missing_ok=True)
            record = self._predict_image(item, image, progress)
            record.save(record_path, digest)
        return record

    def _compute_digest(self, path: Path) -> str:
        """Identify the inputs. A file or a store counts as changed if a size or a date has."""
        files = sorted(path.rglob("*")) if path.is_dir() else [split_dataset_path(path)[0]]
        statuses = [(status.st_size, status.st_mtime_ns) for status in map(Path.stat, files)]
        flags = [getattr(self.arguments, name) for name in _READING_FLAGS]
        inputs = version("napari-graphseg"), self.model_digest, path.name, statuses, flags
        return hashlib.sha256(repr(inputs).encode()).hexdigest()

    def _predict_image(
        self, item: BatchItem, image: InputImage, progress: ProgressCallback
    ) -> PredictionRecord:
        is_spilled = image.is_time_series and should_read_lazily(prod(image.file.label_shape))
        frame_labels = []
        frame_objects = []
        frame_diagnostics = []
        with open_scratch_directory(item) as scratch:
            report = scale_progress(progress, 0, _PREDICTION_PROGRESS)
            for index, frame_progress in iter_frames(image.frame_indices, report):
                with image.identify_frame_in_errors(index):
                    result = self.model.predict(
                        image.get_frame_file(index),
                        memory=self.arguments.memory,
                        store=scratch.get_store_path(index),
                        progress=frame_progress,
                    )
                labels = result.labels
                frame_labels.append(
                    scratch.spill_array(labels, str(index)) if is_spilled else labels
                )
                frame_objects.append(result.objects)
                frame_diagnostics.append(result.diagnostics)
            labels = np.stack(frame_labels) if image.is_time_series else frame_labels[0]
            class_names = None if self.model.instances else self.model.class_names
            write_outputs(item, image.file, labels, class_names=class_names)
            source = Source.from_file(image.file, item.path.name)
            table = measure_labels(
                labels, source, scale_progress(progress, _PREDICTION_PROGRESS, 1)
            )
        table = self._annotate_table(table, frame_objects, pd.DataFrame(frame_diagnostics), item)
        notes = [str(image)]
        if self.model.instances:
            notes.append(f"{sum(len(objects or ()) for objects in frame_objects):,} objects")
        if table.rows["unlike_examples"].any():
            notes.append("unlike the model's examples")
        return PredictionRecord(table, notes)

    def _annotate_table(
        self,
        table: MeasurementTable,
        frame_objects: Sequence[FoundObjects | None],
        diagnostics: pd.DataFrame,
        item: BatchItem,
    ) -> MeasurementTable:
        """Append the class and the flag. An image without objects gets a row without a label."""
        rows = table.rows
        frames = rows["frame"].tolist() if "frame" in rows else [0] * len(rows)
        frame_classes = [{} if each is None else each.class_by_id for each in frame_objects]
        class_ids = [
            frame_classes[frame].get(label, label)
            for frame, label in zip(frames, rows["label"].tolist(), strict=True)
        ]
        classes: list[Any] = [self.model.class_names.get(each, str(each)) for each in class_ids]
        rows = rows.assign(**{"class": classes})
        if rows.empty:
            rows = rows.reindex([0]).assign(image=item.path.name)
            frames = [int(diagnostics["novelty"].argmax())]
        for name in ("novelty", "unlike_examples"):
            rows[name] = diagnostics[name].to_numpy()[frames]
        return replace(table, rows=rows, positions=None)
