"""Clears a traced graph of what tracing leaves behind, so that every shape is known and no plugin waits on a copy."""

import copy
from typing import Any

import onnx
from onnx import TensorProto, numpy_helper
from onnx.reference import ReferenceEvaluator


def simplify(model: onnx.ModelProto) -> onnx.ModelProto:
    """The same graph with its constants worked out, no needless cast, and a type and shape for every tensor."""
    _fold_constants(model)
    _infer_shapes(model)
    _skip_casts(model.graph)
    _drop_unused(model.graph)
    return model


def _fold_constants(model: onnx.ModelProto) -> None:
    graph, opsets = model.graph, {entry.domain: entry.version for entry in model.opset_import}
    known: dict[str, Any] = {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer}
    for node in graph.node:
        if not node.domain and all(name in known for name in node.input):
            values = ReferenceEvaluator(node, opsets=opsets).run(None, {name: known[name] for name in node.input})
            known.update(zip(node.output, values, strict=True))
            graph.initializer.extend(numpy_helper.from_array(known[name], name) for name in node.output)
    _keep(graph.node, lambda node: node.output[0] not in known)


def _infer_shapes(model: onnx.ModelProto) -> None:
    """ONNX gives up, or stops checking, at a node that it does not know. So it sees plugins' results as inputs."""
    plain = copy.deepcopy(model)
    _keep(plain.graph.node, lambda node: not node.domain)
    from_plugins = {name for node in model.graph.node if node.domain for name in node.output}
    _keep(model.graph.value_info, lambda value: value.name in from_plugins)
    plain.graph.input.extend(model.graph.value_info)
    del plain.graph.value_info[:]
    model.graph.value_info.extend(onnx.shape_inference.infer_shapes(plain, True, strict_mode=True).graph.value_info)


def _skip_casts(graph: onnx.GraphProto) -> None:
    """Reads past casts that change nothing, and past the round trip of indices through torch's int64."""
    types = {value.name: value.type.tensor_type.elem_type for value in (*graph.input, *graph.value_info)}
    same: dict[str, str] = {}
    widened: dict[str, str] = {}
    for node in graph.node:
        node.input[:] = [same.get(name, name) for name in node.input]
        if node.op_type == "Cast":
            source, result = node.input[0], node.output[0]
            change = types[source], types.get(result)
            if change[0] == change[1]:
                same[result] = source
            elif change == (TensorProto.INT32, TensorProto.INT64):
                widened[result] = source
            elif change == (TensorProto.INT64, TensorProto.INT32) and source in widened:
                same[result] = widened[source]


def _drop_unused(graph: onnx.GraphProto) -> None:
    used = {value.name for value in graph.output}
    for node in reversed(graph.node):
        if used.intersection(node.output):
            used.update(node.input, node.output)
    _keep(graph.node, lambda node: node.output[0] in used)
    _keep(graph.initializer, lambda tensor: tensor.name in used)
    _keep(graph.value_info, lambda value: value.name in used)


def _keep(items: Any, wanted: Any) -> None:
    for index in reversed(range(len(items))):
        if not wanted(items[index]):
            del items[index]
