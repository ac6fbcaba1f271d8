"""Jobs for a process in which one of NVIDIA's real binding packages is `tensorrt`: PACKAGE JOB ARGUMENT..."""

import gc
import json
import re
import sys
from importlib import import_module
from pathlib import Path

sys.modules["tensorrt"] = trt = import_module(sys.argv[1])

from point_perception.backends.tensorrt import plugins  # noqa: E402
from point_perception.ops.cuda import launchers  # noqa: E402
from point_perception.ops.cuda.library import open_library  # noqa: E402

EXAMPLES = [
    launchers.FarthestPointSample(4096),
    launchers.FeatureFarthestPointSample(512),
    launchers.ShellQuery((0.0, 0.25), (0.25, 1.5), (32, 64)),
    launchers.ShellQuery((0.0,), (2.0,), (16,)),
    launchers.Group(float("inf")),
    launchers.MaxPool(),
    launchers.ThreeNearest(),
    launchers.Interpolate(),
]


def recreate(library):
    """Each plugin, made again from its serialised fields by the registry's creator, called through C++."""
    plugins.load_library = lambda: open_library(library)
    plugins.register_plugins()
    assert {type(example) for example in EXAMPLES} == set(launchers.LAUNCHERS)
    for example in EXAMPLES:
        plugin = plugins.Plugin(example)
        fields = plugin.get_fields_to_serialize()
        gc.collect()
        litter = [bytes(size) for size in range(2000)]  # It would overwrite a name or a number that had been freed.
        creator = trt.get_plugin_registry().get_creator(
            plugin.plugin_name, plugin.plugin_version, plugin.plugin_namespace
        )
        assert [field.name for field in creator.field_names] == [field.name for field in fields]
        again = trt.IPluginCreatorV3One.create_plugin(creator, "layer", fields, trt.TensorRTPhase.RUNTIME)
        assert again is not plugin
        assert again.launcher == example
        assert again.clone().launcher == example
        assert again.num_outputs == len(example.output_kinds)
        del litter
    assert not {"torch", "pycuda"} & sys.modules.keys()
    return trt.__version__


def signatures(*names):
    """The parameters of each CLASS.METHOD, per overload. None for a property; left out if this package lacks it."""
    found = {}
    for name in names:
        owner, method = name.split(".")
        if (member := getattr(getattr(trt, owner, None), method, None)) is not None:
            overloads = re.findall(rf"{method}\(self: [\w.]+(.*)\) ->", member.__doc__ or "")
            found[name] = None if isinstance(member, property) else [re.findall(r", (\w+): ", o) for o in overloads]
    return found


def build(*paths):
    """For each ONNX file, the size of the engine that our builder makes of it, or its error."""
    from point_perception.engines.builder import build_plan
    from point_perception.errors import PerceptionError

    def outcome(path):
        try:
            return len(build_plan(Path(path).read_bytes()))
        except PerceptionError as error:
            return str(error)

    return [outcome(path) for path in paths]


print(json.dumps(globals()[sys.argv[2]](*sys.argv[3:])))
