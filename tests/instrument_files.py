"""Writers of small instrument files, through each format's library where it can write."""

import json
import struct
from pathlib import Path

import h5py
import mrcfile
import numpy as np
from pydicom import Dataset
from pydicom.uid import CTImageStorage, generate_uid
from pylibCZIrw import czi

PATIENT_TEXT = "CONFIDENTIAL"
AXIAL = (1, 0, 0, 0, 1, 0)
LIF_DIMENSION_IDS = {"X": 1, "Y": 2, "Z": 3, "T": 4, "λ": 5, "M": 10}


def make_values(shape, dtype=np.uint16):
    return np.random.default_rng(0).integers(0, 200, shape).astype(dtype)


def create_dicom_dataset(pixels, series_number=1, **fields):
    dataset = Dataset()
    dataset.SOPClassUID = CTImageStorage
    dataset.SeriesInstanceUID = generate_uid(entropy_srcs=[str(series_number)])
    dataset.SeriesNumber = series_number
    dataset.Modality = "CT"
    for keyword in ("PatientName", "PatientID", "SeriesDescription", "InstitutionName"):
        setattr(dataset, keyword, PATIENT_TEXT)
    dataset.set_pixel_data(pixels, "MONOCHROME2", 12)
    dataset.update(fields)
    return dataset


def write_dicom_series(
    directory, volume, series_number=1, orientation=AXIAL, step=(0, 0, 2.5), prefix="", **fields
):
    """Write a slice per file. Names and instance numbers are unrelated to the positions."""
    directory.mkdir(parents=True, exist_ok=True)
    paths = []
    for index, number in enumerate(np.random.default_rng(1).permutation(len(volume)).tolist()):
        position = np.add((-10, 20, 30), np.multiply(step, index))
        dataset = create_dicom_dataset(
            volume[index],
            series_number,
            InstanceNumber=number,
            ImagePositionPatient=position.round(4).tolist(),
            ImageOrientationPatient=list(orientation),
            PixelSpacing=[0.5, 0.75],
            **fields,
        )
        paths.append(directory / f"{prefix}1.2.{series_number}.{number}")
        dataset.save_as(paths[-1], enforce_file_format=True)
    return paths


def write_czi(path, scenes, compression=None):
    """Write arrays (T, C, Z, Y, X) side by side, each plane as two tiles."""
    with czi.create_czi(str(path), compression_options=compression) as file:
        for scene, data in enumerate(scenes):
            middle = data.shape[-1] // 2
            for index in np.ndindex(data.shape[:3]):
                plane = dict(zip("TCZ", index, strict=True))
                for start, stop in ((0, middle), (middle, None)):
                    tile = np.ascontiguousarray(data[index][:, start:stop, None])
                    file.write(tile, (100 * scene + start, -20), plane, scene=scene)
        names = {index: f"dye {index}" for index in range(scenes[0].shape[1])}
        file.write_metadata(channel_names=names, scale_x=5e-7, scale_y=5e-7, scale_z=2e-6)


def write_lif(path, images):
    """Write {name: (axes, uint16 array)}, in steps of 0.5 µm from 10 µm. liffile cannot write."""
    elements = []
    blocks = []
    for name, (axes, data) in images.items():
        strides = dict(zip(axes, data.strides, strict=True))
        sizes = dict(zip(axes, data.shape, strict=True))
        channels = "".join(
            f'<ChannelDescription DataType="0" ChannelTag="0" Resolution="16" Min="0" Max="1" '
            f'NameOfMeasuredQuantity="" Unit="" LUTName="Gray" IsLUTInverted="0" BitInc="0" '
            f'BytesInc="{index * strides.get("C", 0)}"><ChannelProperty><Key>DyeName</Key>'
            f"<Value>Leica/dye {index}</Value></ChannelProperty></ChannelDescription>"
            for index in range(sizes.pop("C", 1))
        )
        dimensions = "".join(
            f'<DimensionDescription DimID="{LIF_DIMENSION_IDS[axis]}" NumberOfElements="{size}" '
            f'Origin="1e-5" Length="{(size - 1) * (3 if axis == "T" else 5e-7)}" Unit="" '
            f'BytesInc="{strides[axis]}" BitInc="0"/>'
            for axis, size in sizes.items()
        )
        elements.append(
            f'<Element Name="{name}"><Data><Image><ImageDescription><Channels>{channels}</Channels>'
            f"<Dimensions>{dimensions}</Dimensions></ImageDescription></Image></Data>"
            f'<Memory Size="{data.nbytes}" MemoryBlockID="{name}"/></Element>'
        )
        block_header = struct.pack("<IIBQBI", 0x70, 0, 0x2A, data.nbytes, 0x2A, len(name))
        blocks.append(block_header + name.encode("utf-16-le") + data.tobytes())
    xml = (
        '<LMSDataContainerHeader Version="2"><Element Name="project"><Children>'
        f"{''.join(elements)}</Children></Element></LMSDataContainerHeader>"
    )
    header = struct.pack("<IIBI", 0x70, 2 * len(xml) + 5, 0x2A, len(xml))
    Path(path).write_bytes(header + xml.encode("utf-16-le") + b"".join(blocks))


def write_mrc(path, data, compression=None, **fields):
    with mrcfile.new(path, data, compression) as file:
        file.voxel_size = (1.1, 1.2, 2.5)
        for name, value in fields.items():
            setattr(file.header, name, value)


def write_hdf5(path, datasets, axes=None, **attributes):
    """Write {name: array}, with ilastik's tags if `axes` is given."""
    if axes is not None:
        tags = [{"key": key, "typeFlags": 2, "resolution": 0, "description": ""} for key in axes]
        attributes["axistags"] = json.dumps({"axes": tags})
    with h5py.File(path, "w") as file:
        for name, data in datasets.items():
            file.create_dataset(name, data=data, chunks=True).attrs.update(attributes)
