"""What NVIDIA's real bindings can confirm without a GPU. They cannot share a process, so each gets its own."""

import inspect
import json
import os
import re
import subprocess
import sys
import tarfile
from pathlib import Path

import onnx
import pytest

from point_perception.engines.export import export_onnx
from point_perception.models.catalogue import find_model

PACKAGES = {"lean": "tensorrt_lean_bindings", "rtx": "tensorrt_rtx_bindings"}


def on(bindings, flavour, *job):
    command = [sys.executable, Path(__file__).with_name("on_bindings.py"), PACKAGES[flavour], *job]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join([str(bindings / flavour), *sys.path[1:]])}
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout.splitlines()[-1])


def test_plugins_register_and_are_recreated_from_their_fields(bindings, emulated_path):
    (installed,) = bindings.glob("lean/*_bindings-*.dist-info")
    version = on(bindings, "lean", "recreate", emulated_path)
    assert version.startswith(("10.16.", "11.4."))
    assert installed.stem.endswith(f"-{version}")


def without_plugins(model):
    """Every other node. What the plugins read becomes the graph's outputs, and what they write its inputs."""
    graph, plugins = model.graph, [node for node in model.graph.node if node.domain]
    plain = [node for node in graph.node if not node.domain]
    values = {value.name: value for value in graph.value_info}
    read, written = ({name for node in plain for name in getattr(node, side)} for side in ("input", "output"))
    inputs = [*graph.input, *(values[name] for node in plugins for name in node.output if name in read)]
    outputs = [*graph.output, *{n: values[n] for node in plugins for n in node.input if n in written}.values()]
    weights = [tensor for tensor in graph.initializer if tensor.name in read]
    rest = onnx.helper.make_graph(plain, "rest", inputs, outputs, weights)
    return onnx.helper.make_model(rest, opset_imports=model.opset_import, ir_version=model.ir_version)


@pytest.mark.slow
def test_the_plugin_free_parts_build_with_tensorrt_rtx(bindings, shared, tmp_path):
    models = ["3dssd-lite", "pointnet2-lite", shared / "golden" / "3dssd.pth", shared / "golden" / "pointnet2.pth"]
    paths = []
    for source in map(find_model, models):
        for precision in ("fp32", "fp16"):
            paths.append(tmp_path / f"{source.manifest.name}-{precision}.onnx")
            onnx.save(without_plugins(export_onnx(source, precision, (1, *source.manifest.input_shape[1:]))), paths[-1])
    broken = onnx.load(paths[0])
    broken.graph.node[0].op_type = "Nonsense"
    onnx.save(broken, tmp_path / "broken.onnx")
    *sizes, error = on(bindings, "rtx", "build", *paths, tmp_path / "broken.onnx")
    assert all(isinstance(size, int) and size > 10_000 for size in sizes), sizes
    assert re.fullmatch("TensorRT could not read the network: .+", error)


def parameters(function):
    return [name for name in inspect.signature(function).parameters if name != "self"]


@pytest.mark.parametrize("flavour", PACKAGES)
def test_the_stand_ins_have_tensorrts_signatures(bindings, tensorrt, flavour):
    names = ["Runtime", "ICudaEngine", "IExecutionContext"]
    names += ["Builder", "OnnxParser", "IBuilderConfig"] if flavour == "rtx" else []
    ours = {f"{name}.{key}": member for name in names for key, member in vars(getattr(tensorrt, name)).items()}
    made_by_users = ["Runtime.__init__", "Builder.__init__", "OnnxParser.__init__"]
    ours = {name: member for name, member in ours.items() if "._" not in name or name in made_by_users}
    real = on(bindings, flavour, "signatures", *ours)
    assert real.keys() == ours.keys()
    for name, member in ours.items():
        if isinstance(member, property):
            assert real[name] is None, name
        else:
            assert parameters(member) in [overload[: len(parameters(member))] for overload in real[name]], name


def test_the_plugins_override_methods_that_tensorrt_has(bindings, tensorrt):
    from point_perception.backends.tensorrt.plugins import Creator, Plugin

    for kind in (Plugin, Creator):
        for method in (name for name in vars(kind) if not name.startswith("_")):
            (real,) = [vars(base)[method] for base in kind.__bases__ if method in vars(base)]
            declared = re.search(r"\(self: [\w.]+(.*)\) ->", real.__doc__)[1]
            assert len(re.findall(r", \w+: ", declared)) == len(parameters(vars(kind)[method])), method


def test_the_stand_ins_have_pycudas_signatures(bindings, tensorrt):
    from pycuda import driver

    with tarfile.open(next(bindings.glob("pycuda/*.tar.gz"))) as source:
        manual = source.extractfile(next(m for m in source if m.name.endswith("/doc/driver.rst"))).read().decode()
    documented = re.findall(r"(?:function|class|method) ?:: (\w+)\((.*)\)", manual)
    documented = {(name, *re.findall(r"(?:^|, )(\w+)", arguments)) for name, arguments in documented}
    calls = [driver.init, driver.mem_alloc, driver.pagelocked_empty, driver.memcpy_htod_async, driver.memcpy_dtoh_async]
    calls += [driver.Device, driver.Device.retain_primary_context, driver.Context.push, driver.Context.pop]
    for call in (*calls, driver.Stream, driver.Stream.synchronize):
        assert (call.__name__, *parameters(call)) in documented
