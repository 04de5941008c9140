"""DICOM series agree with ITK's reading, and incomplete ones are refused."""

import shutil

import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
from instrument_files import AXIAL, create_dicom_dataset, make_values, write_dicom_series
from numpy.testing import assert_allclose, assert_array_equal
from pydicom import Dataset

from napari_graphseg.errors import FileFormatError
from napari_graphseg.io import list_series, read_image, write_labels

VOLUME = make_values((6, 10, 12))


@pytest.mark.parametrize(
    ("orientation", "step", "slope", "dtype"),
    [
        (AXIAL, (0, 0, -2.5), 1, np.int16),
        ((0, 1, 0, 0, 0, -1), (3, 0, 0), 20, np.int32),
        ((0.8, 0.6, 0, 0, 0, -1), (-1.2, 1.6, 0), 0.25, np.float32),
    ],
)
def test_series_and_its_labels_agree_with_itk(tmp_path, orientation, step, slope, dtype):
    directory = tmp_path / "scan"
    write_dicom_series(
        directory, VOLUME, 1, orientation, step, RescaleSlope=slope, RescaleIntercept=-1024
    )
    (directory / "notes.txt").write_text("not an image")
    expected = sitk.ReadImage(sitk.ImageSeriesReader.GetGDCMSeriesFileNames(str(directory)))
    image = read_image(directory)
    assert (image.axes, image.data.dtype, image.units["Z"]) == ("ZYX", dtype, "millimeter")
    assert_array_equal(image.data, sitk.GetArrayFromImage(expected))
    assert_array_equal(read_image(directory, lazy=True).data[2:, 3], image.data[2:, 3])
    write_labels(tmp_path / "labels.nii.gz", VOLUME, image)
    labels = sitk.ReadImage(tmp_path / "labels.nii.gz")
    assert_allclose(labels.GetSpacing(), expected.GetSpacing(), atol=1e-4)
    assert_allclose(labels.GetOrigin(), expected.GetOrigin(), atol=1e-4)
    assert_allclose(labels.GetDirection(), expected.GetDirection(), atol=1e-4)


def test_tilted_gantry_keeps_each_slice_position(tmp_path):
    write_dicom_series(tmp_path, VOLUME, step=(0, 1, 2))
    last_corner = read_image(tmp_path).geometry.index_to_world([[5, 0, 0]])
    assert_allclose(last_corner, [[40, 25, -10]])


def test_directory_tree_lists_its_series(tmp_path):
    write_dicom_series(tmp_path / "study/a", VOLUME[:2], 10)
    paths = write_dicom_series(tmp_path / "study/b", VOLUME, 2)
    shutil.copy(paths[0], tmp_path / "copy.dcm")
    assert [series.name for series in list_series(tmp_path)] == ["CT series 2", "CT series 10"]
    with pytest.raises(FileFormatError, match="1: CT series 10 .*2 x 10 x 12"):
        read_image(tmp_path)
    assert_array_equal(read_image(tmp_path, series="CT series 2").data, VOLUME)
    assert_array_equal(read_image(paths[3]).data, VOLUME[3])


def test_repeated_positions_are_time_points(tmp_path):
    write_dicom_series(tmp_path, VOLUME + 1, prefix="a", TemporalPositionIdentifier=2)
    paths = write_dicom_series(tmp_path, VOLUME, prefix="b", TemporalPositionIdentifier=1)
    image = read_image(tmp_path)
    assert image.axes == "TZYX"
    assert_array_equal(image.data, [VOLUME, VOLUME + 1])
    paths[0].unlink()
    with pytest.raises(FileFormatError, match="between 1 and 2 images each"):
        read_image(tmp_path)


def create_sequence(**fields):
    item = Dataset()
    item.update(fields)
    return [item]


def test_enhanced_file_has_a_position_and_a_slope_for_each_frame(tmp_path):
    frame_groups = [
        create_sequence(
            PlanePositionSequence=create_sequence(ImagePositionPatient=[0, 0, -2 * index]),
            PixelValueTransformationSequence=create_sequence(RescaleSlope=index + 1),
        )[0]
        for index in range(len(VOLUME))
    ]
    shared_groups = create_sequence(
        PlaneOrientationSequence=create_sequence(ImageOrientationPatient=list(AXIAL)),
        PixelMeasuresSequence=create_sequence(PixelSpacing=[0.5, 0.75]),
    )
    create_dicom_dataset(
        VOLUME,
        PerFrameFunctionalGroupsSequence=frame_groups,
        SharedFunctionalGroupsSequence=shared_groups,
    ).save_as(tmp_path / "a.dcm", enforce_file_format=True)
    image = read_image(tmp_path / "a.dcm")
    assert_array_equal(image.data[::-1], VOLUME * np.arange(1, 7)[:, None, None])
    assert image.spacing == {"Z": 2, "Y": 0.5, "X": 0.75}


def test_cine_is_a_film(tmp_path):
    create_dicom_dataset(VOLUME, FrameTime=40).save_as(tmp_path / "a", enforce_file_format=True)
    image = read_image(tmp_path / "a")
    assert (image.axes, image.spacing) == ("TYX", {"T": 0.04})
    assert_array_equal(image.data, VOLUME)


def test_lossless_jpeg_is_decoded(tmp_path):
    writer = sitk.ImageFileWriter()
    writer.SetImageIO("GDCMImageIO")
    writer.SetFileName(str(tmp_path / "a.dcm"))
    writer.SetCompressor("JPEG")
    writer.UseCompressionOn()
    writer.Execute(sitk.GetImageFromArray(VOLUME[0]))
    assert "JPEG Lossless" in pydicom.dcmread(tmp_path / "a.dcm").file_meta.TransferSyntaxUID.name
    assert_array_equal(read_image(tmp_path / "a.dcm").data, VOLUME[0])


def test_missing_slice_is_refused(tmp_path):
    paths = write_dicom_series(tmp_path, VOLUME)
    paths[2].unlink()
    with pytest.raises(FileFormatError, match=f"2.5 mm to 5 mm between {paths[1].name} and"):
        read_image(tmp_path)


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_last_slice_truncated_anywhere_is_refused(tmp_path):
    path = write_dicom_series(tmp_path, VOLUME[:2])[-1]
    content = path.read_bytes()
    for length in [*range(132, len(content), 29), len(content) - 1]:
        path.write_bytes(content[:length])
        with pytest.raises(FileFormatError, match=f"truncated or corrupt.*{path.name}"):
            read_image(tmp_path, lazy=True)


@pytest.mark.parametrize("fields", [{"Rows": 65535}, {"NumberOfFrames": 2 * 10**9}])
def test_absurd_header_is_refused(tmp_path, fields):
    create_dicom_dataset(VOLUME[0], **fields).save_as(tmp_path / "a", enforce_file_format=True)
    with pytest.raises(FileFormatError, match="its header declares"):
        read_image(tmp_path / "a", lazy=True)
