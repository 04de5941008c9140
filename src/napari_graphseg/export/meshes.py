"""Write surface meshes as STL, PLY or OBJ, in the world coordinates and the unit of the image."""

from collections.abc import Iterator
from pathlib import Path

from napari_graphseg.core.frames import iter_frames
from napari_graphseg.core.progress import ProgressCallback
from napari_graphseg.errors import InvalidInputError
from napari_graphseg.export.mesh_formats import ENCODERS
from napari_graphseg.export.objects import LabeledObjects
from napari_graphseg.export.surfaces import LabelMesh, extract_mesh

_WRITE_BUFFER_BYTES = 1 << 18


def validate_volume(objects: LabeledObjects) -> None:
    """Raise InvalidInputError unless the labels are 3D, with all or none of their steps known."""
    image = objects.image
    if "Z" not in image.axes:
        raise InvalidInputError(
            f"A mesh needs a volume, and the labels have the axes {image.axes}. "
            "Export outlines as .zip or .geojson."
        )
    if "X" in image.spacing and "Z" not in image.spacing:
        raise InvalidInputError(
            "A mesh needs the voxel size, and the labels have no step along Z.", parameter="spacing"
        )


def iter_mesh_files(
    path: Path, objects: LabeledObjects, progress: ProgressCallback, *, separate: bool
) -> Iterator[tuple[Path, LabelMesh]]:
    """Yield the path and the mesh of each file: one for each frame, or for each object."""
    frames = objects.frames
    index_to_xyz = objects.image.geometry.matrix[2::-1]
    for frame_index, frame_progress in iter_frames(range(len(frames)), progress):
        stem = f"{path.stem}-t{frame_index}" if len(frames) > 1 else path.stem
        mesh = extract_mesh(frames[frame_index], frame_progress, index_to_xyz)
        if separate:
            for object_mesh in mesh.iter_objects():
                identifier = objects.format_identifier(int(object_mesh.label_ids[0]))
                yield path.with_stem(f"{stem}-{identifier}"), object_mesh
        elif mesh.label_ids.size:
            yield path.with_stem(stem), mesh


def write_mesh(path: Path, mesh: LabelMesh, objects: LabeledObjects) -> None:
    """Write `mesh` in the format of the suffix of `path`."""
    with open(path, "wb", _WRITE_BUFFER_BYTES) as file:
        file.writelines(ENCODERS[path.suffix.lower()](mesh, objects))
