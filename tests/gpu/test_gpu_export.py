"""Exported graphs, executed with their plugin nodes going through the plugin classes to the emulated kernels."""

import numpy as np
import onnx
import pytest
import torch

from point_perception.engines.export import export_onnx
from point_perception.models.catalogue import find_model
from point_perception.models.loading import load_model

pytestmark = pytest.mark.slow


@pytest.fixture
def execute(tensorrt):
    import plugin_graph

    from point_perception.backends.tensorrt.plugins import register_plugins

    register_plugins()

    def run(graph, points, picks=None):
        onnx.checker.check_model(graph)
        return plugin_graph.load(plugin_graph.build(graph))(points, picks)

    return run


def assert_fp16_is_only_rounding(execute, source, graph, points, picks, full):
    """With FP32's indices, FP16 may stray a few times as far as rounding the weights alone does, and no more.

    No fixed tolerance would do: the recorded networks have random weights, which magnify any rounding.
    """
    for tensor in graph.graph.initializer:
        if len(tensor.dims) == 2:
            tensor.raw_data = onnx.numpy_helper.to_array(tensor).astype(np.float16).astype(np.float32).tobytes()
    rounded = execute(graph, points, picks)
    half = execute(export_onnx(source, "fp16", points.shape), points, picks)
    for name in full:
        assert 0 < np.median(abs(half[name] - full[name])) < 3 * np.median(abs(rounded[name] - full[name]))


def share_within(found, expected, tolerance):
    """Of the expected rows, in any order."""
    return (abs(expected[:, None] - found).max(2).min(1) < tolerance).mean()


def test_3dssd_reproduces_the_recorded_outputs(execute, shared):
    golden, source, picks = np.load(shared / "golden" / "3dssd.npz"), find_model(shared / "golden" / "3dssd.pth"), {}
    points = golden["points"][None]
    graph = export_onnx(source, "fp32", points.shape)
    full = execute(graph, points, picks)
    np.testing.assert_array_equal(picks[0][0][0], golden["sa1_indices"])
    rows = np.concatenate([full["boxes"][0], full["logits"][0]], 1)
    assert share_within(rows, np.column_stack([golden["boxes"], golden["logits"]]), 0.005) >= 0.97
    assert_fp16_is_only_rounding(execute, source, graph, points, picks, full)


def test_pointnet2_reproduces_the_recorded_outputs(execute, shared):
    golden = np.load(shared / "golden" / "pointnet2.npz")
    source, picks = find_model(shared / "golden" / "pointnet2.pth"), {}
    points = golden["points"][None]
    graph = export_onnx(source, "fp32", points.shape)
    full = execute(graph, points, picks)
    np.testing.assert_array_equal(picks[0][0][0], golden["sa1_indices"])
    np.testing.assert_allclose(full["logits"][0], golden["logits"], atol=0.005)
    assert_fp16_is_only_rounding(execute, source, graph, points, picks, full)


@pytest.mark.parametrize("role", ["detector", "segmenter"])
def test_shipped_models_equal_the_cpu(execute, pipeline, street, role):
    source, points = getattr(pipeline, role), pipeline.network_inputs(street.points)[role]
    with torch.no_grad():
        expected = load_model(source)(torch.from_numpy(points))
    found = execute(export_onnx(source, "fp32"), points)
    if role == "segmenter":
        np.testing.assert_allclose(found["logits"], expected.logits, atol=0.005)
    else:
        rows = np.concatenate([found["boxes"][0], found["logits"][0]], 1)
        assert share_within(rows, torch.cat([expected.boxes[0], expected.logits[0]], 1).numpy(), 0.005) >= 0.97


@pytest.mark.parametrize("role", ["detector", "segmenter"])
def test_fp16_graphs_are_static_and_keep_coordinates_in_fp32(pipeline, role):
    graph = export_onnx(getattr(pipeline, role), "fp16").graph
    tensors = {value.name: value.type.tensor_type for value in (*graph.input, *graph.value_info, *graph.output)}
    for node in graph.node:
        assert all(dim.dim_value > 0 for name in node.output for dim in tensors[name].shape.dim), node.name
    types = {name: tensor.elem_type for name, tensor in tensors.items()}
    groups = [node for node in graph.node if node.op_type == "PointPerceptionGroup"]
    full, half = onnx.TensorProto.FLOAT, onnx.TensorProto.FLOAT16
    assert {tuple(types[name] for name in (*node.input[:3], *node.output)) for node in groups} == {
        (full, full, half, half)
    }
    assert {types[value.name] for value in graph.output} == {full}
    makers = {name: node.op_type for node in graph.node for name in node.output}
    assert {makers[node.input[4]] for node in groups} == {"PointPerceptionShellQuery"}, "a cast was left in between"
