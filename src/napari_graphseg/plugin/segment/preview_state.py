"""The state of the preview's current job."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, auto

from napari_graphseg.plugin.segment.input_panel import InputSnapshot
from napari_graphseg.workspace.strategy import previews_view_only
from napari_graphseg.workspace.work import SegmentationRequest

SolvedCallback = Callable[[InputSnapshot, SegmentationRequest], None]
"""An action, such as a commit, that requires the preview of a request to be up to date."""


class PreviewState(Enum):
    """What `PreviewController` is waiting for.

    A solve goes from `IDLE` to `SOLVING`, through `SOLVING_DRAFT` for a large box. Every state
    returns to `IDLE` when its job ends or is stopped.
    """

    IDLE = auto()
    SOLVING_DRAFT = auto()
    SOLVING = auto()
    RUNNING_JOB = auto()
    """Another job, such as a propagation, runs on the solver's thread."""


@dataclass(eq=False)
class PendingRequest:
    """The inputs of the running job, and the action that waits for its result.

    `is_live` is whether only a change of the inputs started the job, so that it may omit slow work.
    `map_flags` is whether the confidence and the method's own maps are displayed.
    """

    snapshot: InputSnapshot
    request: SegmentationRequest
    state: PreviewState = PreviewState.SOLVING
    on_solved: SolvedCallback | None = None
    is_live: bool = False
    map_flags: tuple[bool, bool] = (False, False)

    @property
    def ends_with_draft(self) -> bool:
        """Whether only the visible pixels are to be solved."""
        return self.is_live and previews_view_only(self.request)
