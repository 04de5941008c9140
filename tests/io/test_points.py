from dataclasses import replace

import nibabel as nib
import numpy as np
import pytest
import tifffile

from napari_graphseg.io import ImageFile, read_image, read_seeds

PLANE = ImageFile(np.zeros((60, 80), np.uint8), "YX")
STACK = ImageFile(np.zeros((5, 60, 80)), "ZYX")
MOVIE = replace(STACK, axes="TYX")
MICROMETERS = dict.fromkeys("YX", "micrometer")
CALIBRATED = replace(PLANE, spacing=dict.fromkeys("YX", 0.13), units=MICROMETERS)
QUARTER_MICRON = replace(CALIBRATED, spacing=dict.fromkeys("YX", 0.25))


def read_points(tmp_path, text, like=PLANE, **options):
    (tmp_path / "a.csv").write_bytes(text.encode())
    seeds = np.asarray(read_seeds(tmp_path / "a.csv", like, **options).data)
    return {tuple(index): int(seeds[tuple(index)]) for index in np.argwhere(seeds).tolist()}


@pytest.mark.parametrize(
    "text",
    [
        "x,y,label\n70,10,1\n5,20,2\n",
        "index,axis-0,axis-1,label\n0.0,10.2,69.7,1.0\n1.0,19.6,5.4,2.0\n",
        " ,Label,Area,X,Y,Counter,Count\n1,a.tif,0,70.500,10.500,0,1\n2,a.tif,0,5.9,20.0,1,1\n",
        "\ufeffLabel;Y;X\r\n1;10,2;69,700\r\n;;\r\n2;20;5\r\n",
        "sep=;\nSeeds, v2\n\n;x (px);y [px];class\n;70;10;Cell\n;5;20; stroma \n;70;10;cell",
        '"row"\t"col"\t"label"\r"10"\t"7e1"\t"1"\r20\t5\t2',
        " ,x,y,counter\n1,70.5,10.5,0\n2,5.5,20.5,1\n",
        ",X,Y,label\n0,69.7,10,1\n1,5,20,2\n",
        "x, y, label,\n70, 10, 1,\nx, y, label,\n5, 20, 2,\n",
    ],
)
def test_points_are_independent_of_csv_dialect(tmp_path, text):
    assert read_points(tmp_path, text) == {(10, 70): 1, (20, 5): 2}


@pytest.mark.parametrize("x", ["1200", "1,200.2", "1.200,2", "1\u00a0200", "1 200,2"])
def test_unambiguous_thousands_separator_is_accepted(tmp_path, x):
    wide_image = ImageFile(np.zeros((2, 1300)), "YX")
    assert read_points(tmp_path, f"x;y;label\n{x};1;4", wide_image) == {(1, 1200): 4}


def test_fiji_counts_slices_from_one_and_others_from_zero(tmp_path):
    expected = {(0, 10, 70): 1, (4, 20, 5): 2}
    assert read_points(tmp_path, " ,X,Y,Slice,Counter\n1,70,10,1,0\n2,5,20,5,1", STACK) == expected
    assert read_points(tmp_path, "z,y,x,label\n0,10,70,1\n4,20,5,2", STACK) == expected
    assert (
        read_points(tmp_path, "axis-0,axis-1,axis-2,label\n0,10,70,1\n4,20,5,2", STACK) == expected
    )


def test_points_in_physical_units(tmp_path):
    expected = {(10, 70): 1, (20, 5): 2}
    assert (
        read_points(tmp_path, " ,X,Y,Counter\n1,9.1,1.3,0\n2,0.715,2.665,1", CALIBRATED) == expected
    )
    assert read_points(tmp_path, " ,X,Y,Counter\n1,70,10,0\n2,5,20,1", CALIBRATED) == expected
    assert (
        read_points(tmp_path, "X (nm),Y (nm),label\n9100,1300,1\n650,2600,2", CALIBRATED)
        == expected
    )
    ambiguous_table = " ,X,Y,Counter\n1,1,1,0\n2,5,2,1"
    with pytest.raises(ValueError, match="points_in"):
        read_points(tmp_path, ambiguous_table, CALIBRATED)
    assert read_points(tmp_path, ambiguous_table, CALIBRATED, points_in="pixels") == {
        (1, 1): 1,
        (2, 5): 2,
    }
    assert read_points(tmp_path, ambiguous_table, CALIBRATED, points_in="units") == {
        (7, 7): 1,
        (15, 38): 2,
    }


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("70,10,1\n5,20,2", "no header"),
        ("x,y\n70,10", "which label"),
        ("x,y,label\n", "no points"),
        ("x,y,label\n1,1,1\n10,70,2", "line 3 has y = 70, outside"),
        ("x,y,label\n1,1,1\n\n2,,2", "line 4 has no y"),
        ("x,y,label\n1,nan,1", "line 2 has 'nan'"),
        ("x,y,label\n1,1,-1\n2,2,1", "line 2 has the label -1"),
        ("X ?m,Y ?m,label\n1,1,1", "not in pixels"),
        ("x,y,label\n1,1,1\n#N/A,2,2", "line 3 has '#N/A'"),
        ("x,y,label\n1,1,1\n2,2,cell", "line 3 has 'cell'"),
        ("x,y,label\n1,1,1\n1.2,1,2", "lines 2 and 3"),
        ("x,y,label\n1,5,2,5,1", "more cells"),
        ("x,y,z,label\n1,1,0,1\n2,2,3,2", "differ in z"),
        ("x (um),y (um),label\n1,1,1", "no spacing along"),
        ('x,y,label\n1,1,"1,000"', "could be 1000 or 1.000"),
    ],
)
def test_invalid_table_error_names_the_line_and_the_cause(tmp_path, text, cause):
    with pytest.raises(ValueError, match=rf"a\.csv.*{cause}"):
        read_points(tmp_path, text)


@pytest.mark.parametrize(
    "text",
    [
        '"","x","y","label"\n"1",10.3,10.7,1\n"2",4.2,4.6,2\n',
        '"","X","Y","label"\n"1",10.3,10.7,1\n"2",4.2,4.6,2\n',
        ",x,y,label\n7,10.3,10.7,1\n3,4.2,4.6,2\n",
        "label,centroid-0,centroid-1\n1,10.7,10.3\n2,4.6,4.2\n",
        "x_micron,y_micron,class\n2.5,2.75,0\n1,1.25,1\n",
        "x microns,y microns,label\n2.5,2.75,1\n1,1.25,2\n",
        "x,y,x (um),y (um),label\n10,11,2.5,2.75,1\n4,5,1,1.25,2\n",
        "Position X,Position Y,Unit,label\n2.5,2.75,µm,1\n1,1.25,µm,2\n",
        "x,y,class\n10,11,a\0\n10,11,a\n4,5,b\n",
        "Type,Slice,X,Y,Value\n1,1,10,11,99\n2,1,4,5,99\n",
        "Image\tName\tClassification\tROI\tCentroid X µm\tCentroid Y µm\n"
        "a\t\tStroma\tPolygon\t2.7\t2.95\na\t\tTumor\tPolygon\t1.2\t1.45\n",
        "x,y,label\n# a comment, with, many, commas\n10,11,1\n# 7,7,2\n4,5,2\n",
        "label,x,y\n# 1,10,11\n# a comment\n# 2,4,5\n",
        "point,x,y,label\n# 1,10,11,1\n# 2,4,5,2\n",
    ],
)
def test_layouts_of_other_programs(tmp_path, text):
    assert read_points(tmp_path, text, QUARTER_MICRON) == {(11, 10): 1, (5, 4): 2}


def test_frames_count_from_one_only_in_fiji(tmp_path):
    assert read_points(tmp_path, ",x,y,frame,label\n7,9,8,2,1", MOVIE) == {(2, 8, 9): 1}
    assert read_points(tmp_path, " ,X,Y,Frame,label\n1,9,8,2,1", MOVIE) == {(1, 8, 9): 1}
    assert read_points(tmp_path, "frame,centroid-0,centroid-1,label\n2,8,9,1", MOVIE) == {
        (2, 8, 9): 1
    }
    with pytest.raises(ValueError, match="from 0 or from 1"):
        read_points(tmp_path, "x,y,slice,label\n9,8,2,1", STACK)


def test_cell_counter_on_a_hyperstack(tmp_path):
    like = ImageFile(np.zeros((3, 5, 2, 60, 80)), "TZCYX")
    header = "Type,Slice,X,Y,Value,C-pos,Z-pos,T-pos,X(µm),Y(µm),Z(µm)"
    assert read_points(tmp_path, f"{header}\n4,15,9,8,0,1,3,2,4.5,4,6", like) == {(1, 2, 8, 9): 4}


def test_world_coordinates_subtract_the_origin(tmp_path):
    like = replace(QUARTER_MICRON, origin={"Y": 10.0, "X": 5.0})
    assert read_points(tmp_path, "x (µm),y (µm),label\n10,20,1", like) == {(40, 20): 1}


def test_fiji_coordinates_use_the_imagej_origin(tmp_path):
    metadata = {"unit": "um", "xorigin": -20, "yorigin": -20}
    tifffile.imwrite(
        tmp_path / "a.tif", PLANE.data, imagej=True, resolution=(4, 4), metadata=metadata
    )
    like = read_image(tmp_path / "a.tif")
    assert read_points(tmp_path, " ,X,Y,Counter\n1,10.125,7.625,0", like) == {(10, 20): 1}


def test_anatomical_coordinates_follow_the_affine(tmp_path):
    affine = np.array([[0, -2, 0, 9], [0.5, 0, 0, -2], [0, 0, 3, 7], [0, 0, 0, 1]])
    nib.save(nib.Nifti1Image(np.zeros((9, 10, 5), np.uint8), affine), tmp_path / "a.nii")
    like = read_image(tmp_path / "a.nii")
    x, y, z = nib.affines.apply_affine(affine, (1, 2, 3))
    text = f"x (mm),y (mm),z (mm),label\n{x},{y},{z},1"
    assert read_points(tmp_path, text, like, points_in="ras") == {(3, 2, 1): 1}
    assert read_points(tmp_path, text, like, points_in="lps") == {(3, 7, 7): 1}
    with pytest.raises(ValueError, match="'lps' or 'ras'"):
        read_points(tmp_path, text, like)


def test_napari_points_on_a_calibrated_image(tmp_path):
    text = "index,axis-0,axis-1,label\n0,2,3,1"
    with pytest.raises(ValueError, match="points_in") as error:
        read_points(tmp_path, text, QUARTER_MICRON)
    assert error.value.parameter == "points_in"
    assert read_points(tmp_path, text, QUARTER_MICRON, points_in="units") == {(8, 12): 1}
    assert read_points(tmp_path, text, QUARTER_MICRON, points_in="pixels") == {(2, 3): 1}
    assert read_points(tmp_path, f"{text}\n1,50,70,2", QUARTER_MICRON) == {(2, 3): 1, (50, 70): 2}


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_another_encoding_is_refused(tmp_path, encoding):
    (tmp_path / "a.csv").write_text("Centroid X µm,Centroid Y µm,Class\n1,1,Zelle ä", encoding)
    with pytest.raises(ValueError, match=r"a\.csv: its encoding is not UTF-8"):
        read_seeds(tmp_path / "a.csv", CALIBRATED)


def test_class_ids_fix_the_numbering(tmp_path):
    text = "x,y,class\n1,1,Background\n2,2,nucleus"
    class_ids = {"background": 1, "cell": 2, "Nucleus": 300}
    assert read_points(tmp_path, text, class_ids=class_ids) == {(1, 1): 1, (2, 2): 300}
    with pytest.raises(ValueError, match="'nucleus' is not in class_ids"):
        read_points(tmp_path, text, class_ids={"background": 1})
