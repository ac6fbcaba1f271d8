"""The PointCloud2 layout, as a NumPy structured array. Messages may come from rclpy or from a bag."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from point_perception.errors import PerceptionError, check_point_count
from point_perception.ops.jit import kernel

if TYPE_CHECKING:
    from point_perception.pipeline.result import Result

Records = NDArray[np.void]
"""One element per point, with the cloud's own fields."""
Words = NDArray[np.uint32]

_KINDS = dict(enumerate(("i1", "u1", "i2", "u2", "i4", "u4", "f4", "f8", "i8", "u8", "b1"), start=1))
_DATATYPES = {kind: datatype for datatype, kind in _KINDS.items()}
_PADDING_NAMES = ("", "_")
_INTENSITY_NAMES = ("reflectivity", "intensity", "reflectance", "remission", "scalar_intensity", "i", "signal")
"""Best first. An Ouster's `intensity` counts photons, which fall with range; its `reflectivity` is the surface's."""
_ADDED = {"label": "<u4", "instance": "<u4", "rgb": "<f4"}
"""`label` and `rgb` have the types that PCL's point structs expect."""


def decode(message: Any, intensity_field: str | None = None) -> NDArray[np.float32]:
    """(N, 4) x, y, z, intensity: a row for every point of a PointCloud2, invalid ones included."""
    return points_from_records(records(message), intensity_field)


def records(message: Any) -> Records:
    """The (N,) points of a PointCloud2, row after row. It shares the message's memory unless rows are padded."""
    width, height, step = int(message.width), int(message.height), int(message.point_step)
    check_point_count(width * height)
    data = np.frombuffer(message.data, np.uint8)
    if not width * height and not data.size and not (message.fields and step):
        return np.empty(0, [(axis, "<f4") for axis in "xyz"])
    layout = _layout(message)
    if data.size != width * height * step:  # Only now is row_step trusted: many drivers leave it wrong.
        if not width or message.row_step < width * step or data.size != height * message.row_step:
            raise PerceptionError(
                f"the cloud holds {data.size:,} bytes, but {width} x {height} points of {step} bytes need "
                f"{width * height * step:,}: its data is cut short or its sizes are wrong"
            )
        data = data.reshape(height, -1)[:, : width * step].ravel()
    return data.view(layout)


def _layout(message: Any) -> np.dtype[np.void]:
    order = ">" if message.is_bigendian else "<"
    if not 0 < message.point_step < 2**16:
        raise PerceptionError(f"the cloud's point_step is {message.point_step}; it must be from 1 to 65535 bytes")
    fields: dict[str, tuple[Any, int]] = {}
    for field in message.fields:
        if field.name in _PADDING_NAMES:
            continue
        if field.name in fields:
            raise PerceptionError(f"the cloud has two fields named {field.name!r}")
        if field.datatype not in _KINDS:
            raise PerceptionError(f"the cloud's field {field.name!r} has the unknown datatype {field.datatype}")
        kind, count = np.dtype(order + _KINDS[field.datatype]), max(1, field.count)  # Some drivers leave count at 0.
        if field.offset + count * kind.itemsize > message.point_step:
            raise PerceptionError(f"the cloud's field {field.name!r} ends past its point_step of {message.point_step}")
        fields[field.name] = (kind if count == 1 else (kind, (count,)), field.offset)
    return _structure(fields, message.point_step)


def _structure(fields: dict[str, tuple[Any, int]], step: int) -> np.dtype[np.void]:
    formats, offsets = [kind for kind, _ in fields.values()], [offset for _, offset in fields.values()]
    return np.dtype({"names": list(fields), "formats": formats, "offsets": offsets, "itemsize": step})


def _fields(layout: np.dtype[np.void]) -> dict[str, tuple[Any, int]]:
    return {name: (field[0], field[1]) for name, field in (layout.fields or {}).items()}


def point_fields(layout: np.dtype[np.void]) -> list[dict[str, Any]]:
    """The name, offset, datatype and count of each PointField that describes a structured type."""
    described = []
    for name, (kind, offset) in _fields(layout).items():
        if (datatype := _DATATYPES.get(kind.base.str[1:])) is None:
            raise PerceptionError(f"a PointCloud2 cannot hold the field {name!r} of type {kind}: convert it to float32")
        described.append({"name": name, "offset": offset, "datatype": datatype, "count": math.prod(kind.shape)})
    return described


def coordinate_fields(cloud: Records) -> list[str]:
    """The names of x, y and z, which some writers spell in capitals."""
    names = cloud.dtype.names or ()
    found = [axis if axis in names else axis.upper() for axis in "xyz"]
    if not all(name in names and not cloud.dtype[name].shape for name in found):
        raise PerceptionError(f"the cloud needs the fields x, y and z, one number each; it has {list(names)}")
    return found


def points_from_records(cloud: Records, intensity_field: str | None = None) -> NDArray[np.float32]:
    """(N, 4) x, y, z, intensity. Intensity keeps the sensor's scale, and is 0 where the cloud has none."""
    cloud = cloud.reshape(-1)
    check_point_count(len(cloud))
    points = np.empty((len(cloud), 4), np.float32)
    if len(cloud):
        with np.errstate(over="ignore", invalid="ignore"):
            for column, name in enumerate(coordinate_fields(cloud)):
                points[:, column] = cloud[name]
            points[:, 3] = _intensity(cloud, intensity_field)
    return points


def _intensity(cloud: Records, stated: str | None) -> Any:
    """The stated field, or the best known one that the driver fills in. Of several returns, the first."""
    names = cloud.dtype.names or ()
    if stated and stated not in names:
        raise PerceptionError(f"the cloud has no field {stated!r}: set intensity_field to one of {list(names)}")
    known = [name for wanted in _INTENSITY_NAMES for name in names if name.lower() == wanted]
    columns = [cloud[name].reshape(len(cloud), -1)[:, 0] for name in ([stated] if stated else known)]
    return next((column for column in columns if column is columns[-1] or column.any()), 0)


def little_endian(cloud: Records) -> Records:
    """The same points, contiguous and in the byte order that RViz and PCL take for granted."""
    layout = cloud.dtype.newbyteorder("<")
    if layout == cloud.dtype and cloud.flags.c_contiguous:
        return cloud.reshape(-1)
    converted = np.zeros(cloud.size, layout)
    converted[:] = cloud.reshape(-1)
    return converted


def labelled_records(cloud: Records, result: Result) -> Records:
    """The input's fields at their own offsets, then label, instance and rgb.

    An input field that has one of those three names is kept as `input_label`, `input_instance` or `input_rgb`.
    """
    assert len(cloud) == len(result.labels)
    cloud = little_endian(cloud)
    own, step = _fields(cloud.dtype), cloud.dtype.itemsize
    fields = {}
    for name, field in own.items():
        kept = name
        while name in _ADDED and kept in own:
            kept = f"input_{kept}"
        fields[kept] = field
    end = math.ceil(step / 4) * 4
    fields |= {name: (kind, end + 4 * index) for index, (name, kind) in enumerate(_ADDED.items())}

    labelled = np.empty(len(cloud), _structure(fields, end + 4 * len(_ADDED)))
    palette = result.label_colours.astype(np.uint32) @ np.array([1 << 16, 1 << 8, 1], np.uint32)
    rows = cloud.view(np.uint8).reshape(len(cloud), step)
    words = (np.pad(rows, ((0, 0), (0, end - step))) if step < end else rows).reshape(-1).view(np.uint32)
    words.flags.writeable = False  # One compiled form for every input.
    _append_labels(words, result.labels, result.instances, palette, labelled.view(np.uint32))
    return labelled


@kernel
def _append_labels(words: Words, labels: NDArray[Any], instances: NDArray[Any], palette: Words, out: Words) -> None:
    """One pass over the output, where NumPy would take four."""
    step = len(words) // max(len(labels), 1)
    for i in range(len(labels)):
        source, row = np.uint64(i * step), np.uint64(i * (step + 3))
        for word in range(np.uint64(step)):
            out[row + word] = words[source + word]
        end = np.uint64(i * (step + 3) + step)
        out[end], out[end + np.uint64(1)], out[end + np.uint64(2)] = labels[i], instances[i], palette[labels[i]]


def move_records(cloud: Records, points: NDArray[np.float32], matrix: NDArray[np.float64]) -> None:
    """Overwrite x, y and z with `points` under a rigid 4 x 4 transform. Missing returns at (0, 0, 0) stay there."""
    if not len(cloud):
        return
    x, y, z = np.ascontiguousarray(points[:, :3].T)
    returned = (x != 0) | (y != 0) | (z != 0)
    for name, row in zip(coordinate_fields(cloud), matrix[:3].tolist(), strict=True):
        if cloud.dtype[name].kind != "f":
            raise PerceptionError("a cloud with integer coordinates cannot be moved: leave output_frame empty")
        with np.errstate(over="ignore", invalid="ignore"):
            cloud[name] = (row[0] * x + row[1] * y + row[2] * z + row[3]) * returned
