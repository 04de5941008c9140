"""Shows where the segmentation is uncertain, and so where a stroke would help."""

from functools import partial

import numpy as np
from napari.layers import Points

from napari_graphseg.core.axes import AxisRole
from napari_graphseg.core.progress import ProgressCallback
from napari_graphseg.plugin.controls.layout import create_button
from napari_graphseg.plugin.controls.status import StatusLine
from napari_graphseg.plugin.layers import roles
from napari_graphseg.plugin.layers.layer_grid import set_transforms
from napari_graphseg.plugin.layers.navigation import center_camera, set_sliders
from napari_graphseg.plugin.segment.controller import (
    Controller,
    KeyBindings,
    Section,
    SectionWidgets,
)
from napari_graphseg.plugin.segment.input_panel import InputPanel, InputSnapshot
from napari_graphseg.plugin.segment.preview_controller import PreviewController
from napari_graphseg.workspace.preview_result import get_display_confidence
from napari_graphseg.workspace.uncertainty import compute_disagreement, suggest_seed_positions
from napari_graphseg.workspace.work import SegmentationRequest

_Positions = list[tuple[int, ...]]

_MARKER_SIZE_FRACTION = 1 / 16
"""The diameter of the marker, as a fraction of the longer side of the box."""
_MIN_MARKER_SIZE = 8
_MAX_MARKER_SIZE = 128


class UncertaintyController(Controller):
    """The Go to uncertain region and Compare methods buttons."""

    def __init__(self, inputs: InputPanel, status: StatusLine, preview: PreviewController) -> None:
        super().__init__(inputs, status)
        self._preview = preview
        self._analyzed_request: SegmentationRequest | None = None
        self._positions: _Positions = []
        self.go_button = create_button(
            "Go to uncertain region (W)",
            self.show_uncertain_region,
            "Go to where a stroke would help most.",
        )
        self.compare_button = create_button(
            "Compare methods",
            self.compare_methods,
            "Map where the other methods disagree with this one.",
        )
        inputs.watcher.painted.connect(self._hide_marker)

    def get_section_widgets(self) -> SectionWidgets:
        return {Section.GUIDANCE: [self.go_button, self.compare_button]}

    def get_key_bindings(self) -> KeyBindings:
        return {"W": self.show_uncertain_region}

    def show_uncertain_region(self) -> None:
        """Move the view to the most uncertain region. Each further call shows the next one."""
        self._preview.ensure_solved(self._find_uncertain_regions)

    def compare_methods(self) -> None:
        """Display the fraction of the other methods that give each pixel another label."""
        self._preview.ensure_solved(self._start_comparison)

    def _find_uncertain_regions(
        self, snapshot: InputSnapshot, request: SegmentationRequest
    ) -> None:
        if request.equals(self._analyzed_request):
            self._show_first_position(snapshot, request, self._positions[1:] + self._positions[:1])
            return
        session_cache = self._preview.session_cache

        def find_positions(progress: ProgressCallback) -> _Positions:
            confidence = get_display_confidence(request, session_cache.solve(request, progress))
            return suggest_seed_positions(confidence, request.get_seed_points(), request.spacing)

        show_position = partial(self._show_first_position, snapshot, request)
        message = "Finding uncertain regions…"
        self._preview.start_job(snapshot, request, find_positions, show_position, message)

    def _show_first_position(
        self, snapshot: InputSnapshot, request: SegmentationRequest, positions: _Positions
    ) -> None:
        self._analyzed_request = request
        self._positions = positions
        if not positions:
            self._status.set_message("The method is confident of every pixel.")
            return
        spatial_axes = request.work.source.get_axes(AxisRole.SPACE)
        pixel = np.array(request.box.start)
        pixel[spatial_axes] += positions[0]
        set_sliders(self._viewer, snapshot.grid, pixel, spatial_axes)
        center_camera(self._viewer, snapshot.grid, pixel)
        self._show_marker(snapshot, pixel)
        self._status.set_message(
            "Paint the circled region with its correct label, or press W for the next region."
        )

    def _show_marker(self, snapshot: InputSnapshot, pixel: np.ndarray) -> None:
        markers = roles.find_child_layers(self._viewer, roles.MARKER, snapshot.image)
        marker = next(iter(markers), None)
        if marker is None or marker.ndim != len(pixel):
            marker = Points(
                [pixel],
                name="uncertain region",
                metadata={roles.ROLE_KEY: roles.MARKER},
                face_color="transparent",
                border_color="red",
                border_width=0.15,
                blending="translucent_no_depth",
                **snapshot.transforms,
            )
            roles.set_parent_layers(marker, snapshot.image)
            roles.insert_layer(self._viewer, marker, snapshot.image, snapshot.seeds)
        set_transforms(marker, snapshot.transforms)
        marker.data = [pixel]
        size = max(snapshot.box.shape[-2:]) * _MARKER_SIZE_FRACTION
        marker.size = min(max(size, _MIN_MARKER_SIZE), _MAX_MARKER_SIZE)
        marker.visible = True

    def _hide_marker(self) -> None:
        if self._analyzed_request is None:
            return
        for layer in self._viewer.layers:
            if roles.get_layer_role(layer) == roles.MARKER:
                layer.visible = False

    def _start_comparison(self, snapshot: InputSnapshot, request: SegmentationRequest) -> None:
        session_cache = self._preview.session_cache

        def compare_labels(progress: ProgressCallback) -> tuple[np.ndarray, int]:
            return compute_disagreement(request, session_cache.solve(request).labels, progress)

        def show_disagreement(result: tuple[np.ndarray, int]) -> None:
            disagreement, method_count = result
            self._preview.layers.show_map(snapshot, "disagreement", disagreement, request.box)
            self._status.set_message(
                f"Magenta shows the fraction of {method_count} other methods that disagree."
            )

        message = "Running the other methods…"
        self._preview.start_job(snapshot, request, compare_labels, show_disagreement, message)
