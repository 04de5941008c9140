"""What a project records about its tracks. A track is one label id on all frames."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Self

FrameKey = tuple[int, ...]
"""The indices of a box along `Work.stepped_axes`."""


@dataclass(frozen=True)
class Lineage:
    """The divisions, and how the ids of different frames came to be related.

    Attributes
    ----------
    parents : mapping of int to int
        The parent of each track that has one.
    frame_steps : mapping
        For each frame with propagated seeds, 1 if they came from the previous frame and -1 if
        they came from the next.
    is_linked : bool
        Whether the committed objects of all frames were linked into tracks.
    """

    parents: Mapping[int, int] = field(default_factory=dict)
    frame_steps: Mapping[FrameKey, int] = field(default_factory=dict)
    is_linked: bool = False

    @property
    def has_tracks(self) -> bool:
        """Whether objects were propagated or linked."""
        return self.is_linked or bool(self.frame_steps)

    def encode(self) -> dict[str, Any]:
        """Convert to JSON types."""
        return {
            "parents": sorted(self.parents.items()),
            "frame_steps": sorted(self.frame_steps.items()),
            "linked": self.is_linked,
        }

    @classmethod
    def decode(cls, stored: Mapping[str, Any]) -> Self:
        """Invert `encode`. Every key is optional."""
        steps = stored.get("frame_steps", ())
        return cls(
            {int(child): int(parent) for child, parent in stored.get("parents", ())},
            {tuple(map(int, key)): int(step) for key, step in steps},
            bool(stored.get("linked", False)),
        )
