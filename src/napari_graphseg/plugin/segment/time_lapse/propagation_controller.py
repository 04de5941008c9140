"""Starts a propagation on request, and again after each correction of a propagated frame."""

from contextlib import suppress
from functools import partial

from magicgui.widgets import CheckBox
from napari.utils.events import Event

from napari_graphseg.core.sparse_labels import get_label_ids
from napari_graphseg.errors import USER_ERRORS, InvalidInputError
from napari_graphseg.plugin.controls.layout import create_button, create_row
from napari_graphseg.plugin.controls.status import StatusLine
from napari_graphseg.plugin.history.operations import LabelsEdit, MetadataEdit, PointsEdit
from napari_graphseg.plugin.layers.lineage import LINEAGE_KEY, get_lineage
from napari_graphseg.plugin.layers.roles import get_layer_id
from napari_graphseg.plugin.segment.controller import (
    Controller,
    KeyBindings,
    Section,
    SectionWidgets,
)
from napari_graphseg.plugin.segment.history_controller import HistoryController
from napari_graphseg.plugin.segment.input_panel import InputPanel, InputSnapshot
from napari_graphseg.plugin.segment.preview_controller import PreviewController
from napari_graphseg.plugin.segment.time_lapse.propagation_run import (
    PropagationRun,
    PropagationRunner,
)
from napari_graphseg.workspace.history import Step
from napari_graphseg.workspace.propagation import (
    get_frame_key,
    list_dependent_boxes,
    list_following_boxes,
)
from napari_graphseg.workspace.task import Task

_FRAME_STEPS = (1, -1)


class PropagationController(Controller):
    """The Propagate forward and Propagate backward buttons."""

    def __init__(
        self,
        inputs: InputPanel,
        status: StatusLine,
        preview: PreviewController,
        history: HistoryController,
    ) -> None:
        super().__init__(inputs, status)
        self._preview = preview
        self._history = history
        self.runner = PropagationRunner(inputs, status, preview, history)
        tooltip = "Seed the {} frame from the result of this one, with the same ids."
        self.backward_button = create_button(
            "Propagate backward", self.propagate_backward, tooltip.format("previous")
        )
        self.forward_button = create_button(
            "Propagate forward", self.propagate_forward, tooltip.format("next")
        )
        self.all_frames = CheckBox(text="Through all frames", tooltip="Cancel stops it.")
        history.recorded.connect(self._on_recorded)
        history.replayed.connect(self._on_replayed)

    @property
    def is_busy(self) -> bool:
        return self.runner.run is not None

    def get_section_widgets(self) -> SectionWidgets:
        buttons = create_row(self.backward_button, self.forward_button)
        return {Section.TIME_LAPSE: [buttons, self.all_frames]}

    def get_key_bindings(self) -> KeyBindings:
        return {".": self.propagate_forward, ",": self.propagate_backward}

    def suspend(self) -> None:
        self.runner.stop_run()

    def propagate_forward(self) -> None:
        """Seed the next frame from the displayed one, and display it."""
        self._propagate((1,), all_frames=self.all_frames.value)

    def propagate_backward(self) -> None:
        """Seed the previous frame from the displayed one, and display it."""
        self._propagate((-1,), all_frames=self.all_frames.value)

    def propagate_everywhere(self) -> None:
        """Propagate to both ends of the series, but not back to where the seeds came from."""
        with self._status.catch_errors():
            snapshot = self._inputs.get_snapshot()
            work = snapshot.work
            frame_step = work.lineage.frame_steps.get(get_frame_key(work, snapshot.box))
            self._propagate((frame_step,) if frame_step else _FRAME_STEPS, all_frames=True)

    def refresh_preview(self) -> None:
        """Solve, in the background, each frame whose preview an edit of the tracks has outdated."""
        snapshot = self._inputs.get_snapshot()
        work = snapshot.work
        if work.task is Task.ALL_OBJECTS:
            return
        displayed = self._preview.layers.get_displayed_requests(snapshot)
        stale_boxes = [
            box
            for box, request in displayed.items()
            if not request.equals(work.create_request(box))
        ]
        self._preview.layers.clear_boxes(snapshot, stale_boxes)
        boxes = [
            box for box in work.find_seeded_boxes() if box in stale_boxes or box not in displayed
        ]
        chains = [[box] for box in boxes]
        self.runner.start_run(PropagationRun(chains=chains, image_id=get_layer_id(snapshot.image)))

    def _propagate(self, frame_steps: tuple[int, ...], *, all_frames: bool) -> None:
        with self._status.catch_errors():
            snapshot = self._inputs.get_snapshot()
            work = snapshot.work
            box = snapshot.box
            if work.task is Task.ALL_OBJECTS:
                raise InvalidInputError(
                    "For All objects, press Track: it finds them on all frames."
                )
            chains = []
            discarded_boxes = []
            displayed_boxes = []
            for frame_step in frame_steps:
                following_boxes = list_following_boxes(work, box, frame_step)
                targets = following_boxes if all_frames else following_boxes[:1]
                dependent_boxes = list_dependent_boxes(work, box, frame_step)
                if targets:
                    chains.append([box, *max(targets, dependent_boxes, key=len)])
                discarded_boxes += dependent_boxes
                displayed_boxes += targets
            if not chains:
                position = "last" if frame_steps[0] > 0 else "first"
                raise InvalidInputError(f"This is the {position} frame.")
            has_committed = work.committed is not None and get_label_ids(work.committed, box)
            if not has_committed and not work.create_request(box).is_solvable:
                raise InvalidInputError("This frame has no object to propagate. Segment it first.")
            run = PropagationRun(
                chains=chains,
                image_id=get_layer_id(snapshot.image),
                displayed_boxes=frozenset(displayed_boxes),
                on_finished=self._report_result,
            )
            self.runner.start_run(run, discarded_boxes)
            self._status.set_message("Propagating…")

    def _report_result(self, has_seeded: bool) -> None:
        message = "Propagated. Review the events, and correct any frame with a stroke."
        if not has_seeded:
            message = "There is no object to propagate that the other frames lack."
        report = partial(self._status.set_message, message)
        snapshot = self._inputs.get_snapshot()
        # The preview's own message for the displayed frame would otherwise replace this one.
        if snapshot.work.create_request(snapshot.box).is_solvable:
            self._preview.ensure_solved(lambda *_: report())
        else:
            self._preview.suppress_seed_hint()
            report()

    def _on_recorded(self, event: Event) -> None:
        """After a correction, discard and repeat the propagation from the corrected frame."""
        image = self._inputs.image.layer
        if image is None or not get_lineage(image).frame_steps or _changes_lineage(event.step):
            return
        with suppress(*USER_ERRORS):  # The preview controller reports invalid inputs.
            snapshot = self._inputs.get_snapshot()
            if snapshot.work.task is Task.ALL_OBJECTS or not _is_correction(event.step, snapshot):
                return
            work = snapshot.work
            box = snapshot.box
            chains = [] if self.runner.run is None else list(self.runner.run.chains)
            discarded_boxes = []
            for frame_step in _FRAME_STEPS:
                boxes = list_dependent_boxes(work, box, frame_step)
                discarded_boxes += boxes
                # An interrupted run still has to reach its own last frame.
                for chain in [chain for chain in chains if chain[0] in boxes]:
                    chains.remove(chain)
                    boxes += [following for following in chain if following not in boxes]
                if boxes:
                    chains.append([box, *boxes])
            if discarded_boxes:
                run = PropagationRun(chains=chains, image_id=get_layer_id(image), step=event.step)
                self.runner.start_run(run, discarded_boxes)

    def _on_replayed(self, event: Event) -> None:
        self.runner.stop_run()
        if _changes_lineage(event.step):
            with suppress(*USER_ERRORS):
                self.refresh_preview()


def _changes_lineage(step: Step) -> bool:
    return any(
        isinstance(edit, MetadataEdit) and edit.key == LINEAGE_KEY for edit in step.operations
    )


def _is_correction(step: Step, snapshot: InputSnapshot) -> bool:
    """Return whether `step` edits the strokes or the preview, other than by a commit."""
    edits = [edit for edit in step.operations if isinstance(edit, LabelsEdit | PointsEdit)]
    edited_ids = {get_layer_id(edit.layer) for edit in edits}

    def is_edited(*layers: object) -> bool:
        return any(get_layer_id(layer) in edited_ids for layer in layers if layer is not None)

    return is_edited(snapshot.seeds, snapshot.corrections) and not is_edited(snapshot.committed)
