"""Plans the cutting and the relinking of tracks."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from napari_graphseg.errors import InvalidInputError

Spans = Mapping[int, tuple[int, int]]
"""The first and the last frame of each track."""


@dataclass(frozen=True)
class TrackEdit:
    """From `frame` on, each id in `new_ids` is replaced by its value. `parents` are all parents."""

    frame: int
    new_ids: dict[int, int]
    parents: dict[int, int]


def plan_cut(
    spans: Spans, parents: Mapping[int, int], track: int, frame: int, unused_ids: Iterator[int]
) -> TrackEdit:
    """Make the part of `track` from `frame` on a track of its own, without a parent.

    Examples
    --------
    >>> plan_cut({2: (0, 5), 3: (6, 9)}, {3: 2}, 2, 4, iter([7]))
    TrackEdit(frame=4, new_ids={2: 7}, parents={3: 7})
    """
    _validate_remainder(spans, track, frame)
    if spans[track][0] < frame:
        return _create_edit(spans, parents, frame, {track: next(unused_ids)}, {})
    if track not in parents:
        raise InvalidInputError(f"Track {track} starts on frame {spans[track][0]}: it has no link.")
    return TrackEdit(frame, {}, {child: parents[child] for child in parents.keys() - {track}})


def plan_link(
    spans: Spans,
    parents: Mapping[int, int],
    track: int,
    frame: int,
    predecessor: int,
    unused_ids: Iterator[int],
) -> TrackEdit:
    """Make the part of `track` from `frame` on follow `predecessor`.

    If `predecessor` also continues, or has other children, this is a division.

    Examples
    --------
    >>> plan_link({2: (0, 3), 5: (4, 9)}, {}, 5, 4, 2, iter([7]))
    TrackEdit(frame=4, new_ids={5: 2}, parents={})
    """
    _validate_remainder(spans, track, frame)
    if predecessor == track or predecessor not in spans or spans[predecessor][0] >= frame:
        raise InvalidInputError(
            f"Track {track} cannot follow {predecessor}: expected another track that has an "
            f"object before frame {frame}."
        )
    has_children = any(parents[child] == predecessor for child in parents.keys() - {track})
    is_continued = spans[predecessor][1] >= frame
    if not is_continued and not has_children:
        return _create_edit(spans, parents, frame, {track: predecessor}, {})
    daughters = [predecessor, track] if is_continued else [track]
    new_ids = {old: next(unused_ids) for old in daughters if spans[old][0] < frame}
    new_parents = {new_ids.get(old, old): predecessor for old in daughters}
    return _create_edit(spans, parents, frame, new_ids, new_parents)


def _validate_remainder(spans: Spans, track: int, frame: int) -> None:
    if track not in spans or spans[track][1] < frame:
        raise InvalidInputError(f"Track {track} has no object on frame {frame} or later.")


def _create_edit(
    spans: Spans,
    parents: Mapping[int, int],
    frame: int,
    new_ids: dict[int, int],
    new_parents: dict[int, int],
) -> TrackEdit:
    """Move the children of each relabeled track to its new id, and add `new_parents`."""
    removed_ids = {track for track in new_ids if spans[track][0] >= frame}
    retained = {
        child: new_ids.get(parent, parent)
        for child, parent in parents.items()
        if child not in removed_ids
    }
    return TrackEdit(frame, new_ids, retained | new_parents)
