"""The fastest other ways to write each export format. They take a path and a label array."""

import json
from collections.abc import Callable
from pathlib import Path

import cv2
import numpy as np
import SimpleITK
import trimesh
from roifile import ImagejRoi, roiwrite
from scipy import ndimage

Exporter = Callable[[Path, np.ndarray], None]


def write_contour_rois(path: Path, labels: np.ndarray) -> None:
    """Write OpenCV's outer contours with roifile. Unlike our ROIs, they omit holes."""
    rois = []
    for label_id, box in enumerate(ndimage.find_objects(labels), 1):
        if box is None:
            continue
        mask = (labels[box] == label_id).view(np.uint8)
        offset = (box[1].start, box[0].start)
        contours, _ = cv2.findContours(
            mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE, offset=offset
        )
        rois.append(ImagejRoi.frompoints(contours[0][:, 0], name=str(label_id)))
    roiwrite(path, rois, mode="w")


def write_gdal_shapes(path: Path, labels: np.ndarray) -> None:
    from rasterio.features import shapes

    features = [
        {"type": "Feature", "geometry": geometry, "properties": {"label": int(label_id)}}
        for geometry, label_id in shapes(labels.astype(np.int32), labels != 0)
    ]
    path.write_text(json.dumps({"type": "FeatureCollection", "features": features}))


def write_zmesh(path: Path, labels: np.ndarray) -> None:
    """Run zmesh's marching cubes of all labels. It has no STL writer, so trimesh's is used."""
    import zmesh

    mesher = zmesh.Mesher((1, 1, 1))
    mesher.mesh(labels, close=True)
    mesh = zmesh.Mesh.concatenate(*(mesher.get(label_id) for label_id in mesher.ids()))
    if path.suffix == ".stl":
        trimesh.Trimesh(mesh.vertices, mesh.faces, process=False).export(path)
    else:
        path.write_bytes(mesh.to_ply() if path.suffix == ".ply" else mesh.to_obj())


def write_surface_nets(path: Path, labels: np.ndarray) -> None:
    """Run VTK's surface nets without smoothing. Its one mesh is not split into objects."""
    from vtkmodules import vtkIOGeometry, vtkIOPLY
    from vtkmodules.util.numpy_support import numpy_to_vtk
    from vtkmodules.vtkCommonDataModel import vtkImageData
    from vtkmodules.vtkFiltersCore import vtkSurfaceNets3D

    padded = np.pad(labels, 1)
    image = vtkImageData()
    image.SetDimensions(padded.shape[::-1])
    image.GetPointData().SetScalars(numpy_to_vtk(padded.ravel()))
    nets = vtkSurfaceNets3D()
    nets.SetInputData(image)
    max_label_id = int(labels.max())
    nets.GenerateLabels(max_label_id, 1, max_label_id)
    nets.SmoothingOff()
    nets.SetOutputMeshTypeToTriangles()
    if path.suffix == ".obj":
        writer = vtkIOGeometry.vtkOBJWriter()
    else:
        writer = vtkIOPLY.vtkPLYWriter() if path.suffix == ".ply" else vtkIOGeometry.vtkSTLWriter()
        writer.SetFileTypeToBinary()
    writer.SetInputConnection(nets.GetOutputPort())
    writer.SetFileName(str(path))
    writer.Write()


def write_itk_nrrd(path: Path, labels: np.ndarray) -> None:
    """Write a gzip NRRD at the fastest level, without a segment table."""
    SimpleITK.WriteImage(SimpleITK.GetImageFromArray(labels), path, True, 1)


_MESH_PEERS: dict[str, Exporter] = {"zmesh": write_zmesh, "VTK": write_surface_nets}
PEERS_BY_SUFFIX: dict[str, dict[str, Exporter]] = {
    ".zip": {"OpenCV and roifile": write_contour_rois},
    ".geojson": {"rasterio": write_gdal_shapes},
    ".stl": _MESH_PEERS,
    ".ply": _MESH_PEERS,
    ".obj": _MESH_PEERS,
    ".seg.nrrd": {"SimpleITK": write_itk_nrrd},
}
