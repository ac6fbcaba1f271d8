"""NodeOptions as ROS parameters: declared, described and validated from the one model."""

import difflib
from array import array
from collections.abc import Callable
from typing import Any

from rcl_interfaces.msg import ParameterDescriptor, SetParametersResult
from rclpy.node import Node
from rclpy.parameter import Parameter

from point_perception.documents import validated
from point_perception.errors import PerceptionError
from point_perception.ros.options import AT_CONFIGURE, AT_START, NodeOptions

_FIELDS = NodeOptions.model_fields
_UNSET = ("auto", "none", "")
"""ROS has no null, so these words stand for it."""


def declare_options(node: Node, change: Callable[[NodeOptions], None]) -> NodeOptions:
    """Declare every parameter and return the values at start.

    Later changes are validated and handed to `change`, which takes them or raises PerceptionError to refuse them.
    """
    for name, field in _FIELDS.items():
        descriptor = ParameterDescriptor(
            description=field.description,
            additional_constraints="Changes only while the node is unconfigured." if name in AT_CONFIGURE else "",
            read_only=name in AT_START,
            dynamic_typing=True,  # So that `2` serves for `2.0`, and 'auto' for either.
        )
        default = list(field.default) if isinstance(field.default, tuple) else field.default
        unset = "none" if name == "body_box" else "auto"
        node.declare_parameter(name, unset if default is None else default, descriptor)
    _check_strangers(node)

    def options_with(changes: list[Parameter]) -> NodeOptions:
        parameters = [*node.get_parameters(list(_FIELDS)), *changes]
        values = {parameter.name: _value(parameter) for parameter in parameters if parameter.name in _FIELDS}
        return validated(NodeOptions, values, "parameters")

    def on_set(changes: list[Parameter]) -> SetParametersResult:
        try:
            change(options_with(changes))
        except PerceptionError as error:
            return SetParametersResult(successful=False, reason=str(error))
        return SetParametersResult(successful=True)

    node.add_on_set_parameters_callback(on_set)
    return options_with([])


def _value(parameter: Parameter) -> Any:
    value = parameter.value
    if value is None:
        raise PerceptionError(f"parameters: {parameter.name} needs a value")
    if _FIELDS[parameter.name].default is None and value in _UNSET:
        return None
    return value.tolist() if isinstance(value, array) else value


def _check_strangers(node: Node) -> None:
    """Refuse a mistyped name, which ROS would ignore. Unlike names pass: a robot may give all its nodes one file."""
    for name in node._parameter_overrides:  # rclpy has no public view of undeclared overrides.
        if node.has_parameter(name):
            continue
        if close := difflib.get_close_matches(name, _FIELDS, n=1, cutoff=0.7):
            raise PerceptionError(f"parameters: unknown parameter {name!r}; did you mean {close[0]!r}?")
        node.get_logger().warning(f"ignoring the parameter {name!r}, which this node does not have")
