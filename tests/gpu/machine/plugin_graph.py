"""Executes an ONNX graph on the CPU, taking each plugin node through the calls that TensorRT would make on it."""

import copy
import enum
from types import SimpleNamespace

import numpy as np
import onnx
import tensorrt_lean_bindings as trt
from onnx import TensorProto, helper
from onnx.reference import ReferenceEvaluator

TensorFormat = enum.Enum("TensorFormat", "LINEAR CHW4")
_TYPES = {TensorProto.FLOAT: trt.float32, TensorProto.FLOAT16: trt.float16, TensorProto.INT32: trt.int32}


def shape_of(value):
    return tuple(dim.dim_value for dim in value.type.tensor_type.shape.dim)


def _descriptions(graph, names):
    known = {v.name: (shape_of(v), v.type.tensor_type.elem_type) for v in (*graph.input, *graph.value_info)}
    known |= {tensor.name: (tuple(tensor.dims), tensor.data_type) for tensor in graph.initializer}
    return [
        SimpleNamespace(dims=trt.Dims(known[name][0]), type=_TYPES[known[name][1]], format=TensorFormat.LINEAR)
        for name in names
    ]


def _create(node, phase):
    """The node's plugin from the real registry, given the attributes that its creator names."""
    given = {attribute.name: helper.get_attribute_value(attribute) for attribute in node.attribute}
    version, namespace = given["plugin_version"].decode(), given["plugin_namespace"].decode()
    creator = trt.get_plugin_registry().get_creator(node.op_type, version, namespace)
    fields = []
    for wanted in creator.field_names:
        values = np.array(given[wanted.name], ndmin=1)
        dtype, kind = (np.float32, "FLOAT32") if values.dtype.kind == "f" else (np.int32, "INT32")
        assert wanted.type == getattr(trt.PluginFieldType, kind)
        fields.append(trt.PluginField(trt.FallbackString(wanted.name), values.astype(dtype), wanted.type))
    return creator.create_plugin(node.name, trt.PluginFieldCollection_(trt.PluginFieldCollection(fields)), phase)


def build(model):
    """Checks what each plugin claims against the graph, and replaces its attributes by the fields it serialises."""
    model = copy.deepcopy(model)
    for node in (node for node in model.graph.node if node.domain):
        plugin = _create(node, trt.TensorRTPhase.BUILD).clone()
        inputs, outputs = _descriptions(model.graph, node.input), _descriptions(model.graph, node.output)
        assert plugin.num_outputs == len(outputs)
        assert plugin.get_output_data_types([each.type for each in inputs]) == [each.type for each in outputs]
        symbols = [[f"<{size}>" for size in each.dims] for each in inputs]
        shapes = plugin.get_output_shapes(symbols, [], SimpleNamespace(constant=lambda size: f"<{size}>"))
        assert shapes == [[f"<{size}>" for size in each.dims] for each in outputs]
        both = [SimpleNamespace(desc=each) for each in inputs + outputs]
        for position, own in enumerate(inputs + outputs):
            for change, allowed in [({}, True), ({"format": TensorFormat.CHW4}, False), ({"type": trt.int8}, False)]:
                offer = [*both[:position], SimpleNamespace(desc=SimpleNamespace(**vars(own) | change))]
                assert plugin.supports_format_combination(position, offer, len(inputs)) is allowed
        plugin.configure_plugin(both[: len(inputs)], both[len(inputs) :])
        stored = {field.name: field.data.tolist() for field in plugin.get_fields_to_serialize()}
        stored |= {"plugin_version": plugin.plugin_version, "plugin_namespace": plugin.plugin_namespace}
        stored["workspace"] = plugin.get_workspace_size(both[: len(inputs)], both[len(inputs) :])
        node.op_type = plugin.plugin_name
        node.ClearField("attribute")
        node.attribute.extend(helper.make_attribute(name, value) for name, value in stored.items())
    return model


def _plugin_step(graph, node):
    plugin = _create(node, trt.TensorRTPhase.RUNTIME).attach_to_context(None)
    inputs, outputs = _descriptions(graph, node.input), _descriptions(graph, node.output)
    plugin.set_tactic(0)
    plugin.on_shape_change(inputs, outputs)

    def step(*arrays):
        arrays = [np.ascontiguousarray(array) for array in arrays]
        assert [(a.shape, a.dtype) for a in arrays] == [(tuple(d.dims), trt.nptype(d.type)) for d in inputs]
        results = [np.empty(tuple(each.dims), trt.nptype(each.type)) for each in outputs]
        workspace = np.empty(helper.get_node_attr_value(node, "workspace"), np.uint8)
        sources, targets = [a.ctypes.data for a in arrays], [a.ctypes.data for a in results]
        plugin.enqueue(inputs, outputs, sources, targets, workspace.ctypes.data, 1)
        return results

    return step


def _plain_step(model, node):
    if node.op_type == "MatMul":  # As tensor cores do it: sums in FP32, and the result rounded.
        return lambda a, b: [
            (a.reshape(-1, len(b)).astype("f") @ b.astype("f")).astype(a.dtype).reshape(*a.shape[:-1], -1)
        ]
    evaluator = ReferenceEvaluator(node, opsets={entry.domain: entry.version for entry in model.opset_import})
    return lambda *arrays: evaluator.run(None, dict(zip(node.input, arrays)))


def load(model):
    """A built graph as a function from points to its outputs.

    Its `picks` maps the sampling and search nodes, in order, to their indices: it fills the entries that are missing
    and obeys the others.
    """
    graph = model.graph
    steps = [_plugin_step(graph, node) if node.domain else _plain_step(model, node) for node in graph.node]
    weights = {tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in graph.initializer}
    choosers = [node for node in graph.node if node.op_type.endswith(("Sample", "ShellQuery"))]

    def run(points, picks=None):
        values, picks = {"points": points, "": None, **weights}, {} if picks is None else picks
        for node, step in zip(graph.node, steps):
            turn = choosers.index(node) if node in choosers else None
            results = picks.get(turn) or step(*(values[name] for name in node.input))
            if turn is not None:
                picks[turn] = results
            values.update(zip(node.output, results))
        return {output.name: values[output.name] for output in graph.output}

    return run
