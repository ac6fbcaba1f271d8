"""Imports point one way, and the light parts of the package stay light."""

import ast
import subprocess
import sys
from pathlib import Path

import point_perception

PACKAGE = Path(point_perception.__file__).parent
LAYERS = [
    {"allocator", "errors", "resources"},
    {"documents", "ops"},
    {"geometry"},
    {"models"},
    {"backends"},
    {"pipeline"},
    {"io", "simulation", "pictures"},
    {"evaluation"},
    {"training", "engines", "ros"},
    {"benchmark"},
    {"cli"},
    {"__main__", "__init__"},
]
RANK = {part: rank for rank, parts in enumerate(LAYERS) for part in parts}


def imports():
    """(file, its part of the package, an imported name), including imports inside functions."""
    for path in PACKAGE.rglob("*.py"):
        part = path.relative_to(PACKAGE).parts[0].removesuffix(".py")
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import | ast.ImportFrom):
                prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
                yield from ((path, part, (prefix + alias.name).split(".")) for alias in node.names)


def test_imports_point_one_way():
    ours = [(path, part, name[1]) for path, part, name in imports() if name[0] == "point_perception" and name[1:]]
    assert len(ours) > 100
    assert not [(path, to) for path, part, to in ours if to not in (part, "__version__") and RANK[to] >= RANK[part]]


def test_only_ros_imports_rclpy():
    assert {part for _, part, name in imports() if name[0] == "rclpy"} == {"ros"}


def test_the_pipeline_and_the_command_line_load_without_torch():
    script = (
        "import sys, point_perception as pp, point_perception.cli.app as app, point_perception.models.catalogue as c;"
        "pp.Pipeline, pp.read_cloud, app.make_app(), c.find_model('3dssd-lite'); sys.exit('torch' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0
