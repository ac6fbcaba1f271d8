"""Cloud files. PCDs are written by pypcd4, which also reads ours back."""

import numpy as np
import pypcd4
import pytest

import point_perception as pp
from point_perception.io.files import read_records
from point_perception.io.pcd import write_pcd

POINTS = np.random.default_rng(0).uniform([-50, -50, -2, 0], [50, 50, 2, 1], (1000, 4)).astype(np.float32)
HEADER = "FIELDS x y z intensity\nSIZE 4 4 4 1\nTYPE F F F U\nWIDTH 2\nHEIGHT 1\nPOINTS 2\nDATA ascii\n"
ROWS = "1.5 -2 3e-1 7\nnan nan nan 255\n"


def pcd(folder, encoding):
    columns = [np.arange(len(POINTS)), *POINTS[:, ::-1].T]
    cloud = pypcd4.PointCloud.from_points(
        columns, ("ring", "intensity", "z", "y", "x"), (np.uint16, np.float32, np.float64, np.float32, np.float32)
    )
    cloud.save(folder / "scan.pcd", pypcd4.Encoding(encoding))
    assert f"DATA {encoding}\n".encode() in (folder / "scan.pcd").read_bytes()
    return folder / "scan.pcd"


@pytest.mark.parametrize("encoding", ["ascii", "binary", "binary_compressed"])
def test_pcd_in_each_encoding(tmp_path, encoding):
    points = pp.read_cloud(str(pcd(tmp_path, encoding)))
    assert points.dtype == np.float32
    np.testing.assert_allclose(points, POINTS, atol=1e-6)


@pytest.mark.parametrize("encoding", ["ascii", "binary", "binary_compressed"])
@pytest.mark.parametrize("kept", [0, 60, 5000, -22])
def test_truncated_pcd_is_refused(tmp_path, encoding, kept):
    path = pcd(tmp_path, encoding)
    path.write_bytes(path.read_bytes()[:kept])
    with pytest.raises(pp.PerceptionError, match=r"scan\.pcd.*(truncated|not a PCD)"):
        pp.read_cloud(path)


@pytest.mark.parametrize(
    "text",
    [
        HEADER + ROWS,
        "\ufeff# a comment\n" + (HEADER + ROWS).replace("\n", "\r\n"),
        HEADER + ROWS.replace(" ", " \t") + "\n\n",
        HEADER + ROWS.replace("7", "7.0").rstrip(),
        HEADER.replace("WIDTH 2\nHEIGHT 1", "WIDTH 0\nHEIGHT 0") + ROWS,
        HEADER.replace("POINTS 2\n", "") + ROWS,
    ],
)
def test_ascii_pcd_as_tools_write_it(tmp_path, text):
    (tmp_path / "a.PCD").write_bytes(text.encode())
    expected = np.array([[1.5, -2, 0.3, 7], [np.nan, np.nan, np.nan, 255]], np.float32)
    np.testing.assert_array_equal(pp.read_cloud(tmp_path / "a.PCD"), expected)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (HEADER + ROWS.replace("1.5", "1,5"), "1,5"),
        (HEADER + ROWS.replace("255", "256"), "does not fit"),
        (HEADER + ROWS + "1 2 3 4\n", "holds 3 points"),
        (HEADER + ROWS.replace(" 7", " 7 8"), "damaged"),
        (HEADER.replace("x y z", "a b c") + ROWS, "x, y and z"),
        (HEADER.replace("x y z", "x y y") + ROWS, "header"),
        (HEADER.replace("SIZE 4 4 4 1", "SIZE 4 4 4") + ROWS, "each of FIELDS"),
        (HEADER.replace("WIDTH 2", "WIDTH 3") + ROWS, "WIDTH"),
        (HEADER.replace(" 2\n", " 6000000\n") + ROWS, "the limit is 5,000,000"),
    ],
)
def test_wrong_pcd_is_refused_with_its_cause(tmp_path, text, cause):
    (tmp_path / "a.pcd").write_text(text)
    with pytest.raises(pp.PerceptionError, match=cause) as error:
        pp.read_cloud(tmp_path / "a.pcd")
    assert "a.pcd" in str(error.value) and "\n" not in str(error.value)


def test_written_pcd_keeps_shape_and_fields(tmp_path):
    layout = {"names": ["x", "y", "z", "ring"], "formats": [">f4", "<f4", "<f8", "u1"], "itemsize": 32}
    cloud = np.zeros((10, 100), layout)
    for name, column in zip("xyz", POINTS.T):
        cloud[name] = column.reshape(10, 100)
    write_pcd(tmp_path / "a.pcd", cloud)
    theirs = pypcd4.PointCloud.from_path(tmp_path / "a.pcd")
    assert (theirs.fields, theirs.metadata.height, theirs.metadata.width) == (("x", "y", "z", "ring"), 10, 100)
    np.testing.assert_array_equal(theirs.numpy(("x", "y", "z")), POINTS[:, :3])
    assert read_records(tmp_path / "a.pcd")[0].shape == (10, 100)


@pytest.mark.parametrize("name", ["scan.bin", "scan.pcd.bin"])
def test_nuscenes_scan_is_known_under_any_name(tmp_path, name):
    """1,000 points of five floats are also 1,250 of four."""
    np.column_stack([POINTS, np.arange(1000) % 32]).astype(np.float32).tofile(tmp_path / name)
    np.testing.assert_array_equal(pp.read_cloud(tmp_path / name), POINTS)


def test_kitti_scan_whose_size_would_fit_nuscenes(tmp_path):
    POINTS.tofile(tmp_path / "scan.bin")
    np.testing.assert_array_equal(pp.read_cloud(tmp_path / "scan.bin"), POINTS)


@pytest.mark.parametrize(
    "content",
    [
        b"",
        POINTS.tobytes()[:-3],
        POINTS.tobytes()[:-8],
        (POINTS / np.float64(3).reshape(1)).tobytes(),
        POINTS[:, :3].tobytes(),
    ],
    ids=["empty", "cut in a float", "cut in a point", "float64", "three columns"],
)
def test_other_bin_files_are_refused(tmp_path, content):
    (tmp_path / "scan.bin").write_bytes(content)
    with pytest.raises(pp.PerceptionError, match=r"scan\.bin"):
        pp.read_cloud(tmp_path / "scan.bin")


@pytest.mark.parametrize(
    "array",
    [
        POINTS,
        POINTS.astype(">f8"),
        np.asfortranarray(POINTS),
        POINTS.reshape(10, 100, 4),
        np.column_stack([POINTS, POINTS]),
        np.rec.fromarrays(list(POINTS.T[::-1]), names="intensity,z,y,x"),
    ],
)
def test_npy(tmp_path, array):
    np.save(tmp_path / "a.npy", array)
    np.testing.assert_array_equal(pp.read_cloud(tmp_path / "a.npy"), POINTS)


def test_npy_without_intensity_or_points(tmp_path):
    np.save(tmp_path / "a.npy", POINTS[:, :3])
    np.testing.assert_array_equal(pp.read_cloud(tmp_path / "a.npy"), POINTS * np.float32([1, 1, 1, 0]))
    np.save(tmp_path / "a.npy", POINTS[:0])
    assert pp.read_cloud(tmp_path / "a.npy").shape == (0, 4)


@pytest.mark.parametrize("array", [POINTS.T, POINTS[:, :2], POINTS.ravel(), np.array([{"x": 1}])])
def test_npy_that_is_no_cloud_is_refused(tmp_path, array):
    np.save(tmp_path / "a.npy", array)
    with pytest.raises(pp.PerceptionError, match=r"a\.npy"):
        pp.read_cloud(tmp_path / "a.npy")


def test_missing_and_unknown_files(tmp_path):
    with pytest.raises(pp.PerceptionError, match="does not exist"):
        pp.read_cloud(tmp_path / "a.pcd")
    (tmp_path / "a.las").touch()
    with pytest.raises(pp.PerceptionError, match=r"end in \.pcd"):
        pp.read_cloud(tmp_path / "a.las")
