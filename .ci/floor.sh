#!/usr/bin/env bash
# Makes, in the folder given, the oldest environment that the project supports: Python 3.10, as on ROS 2 Humble, and
# each dependency at the lower bound that pyproject.toml gives it. Its tensorrt/ gets TensorRT 10, as on JetPack 6, which
# has no build for the newest Python.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."
prefix=$1

mapfile -t oldest < <(sed -n '/^dependencies = \[/,/^\]/s/^ *"\(.*\)>=\(.*\)",.*/\1==\2/p' pyproject.toml)
torch=$(printf '%s\n' "${oldest[@]}" | sed -n 's/^torch==//p')

rm -rf "$prefix"
micromamba create --yes --quiet --prefix "$prefix" --channel conda-forge python=3.10 pip "pytorch=$torch=cpu_generic*"
"$prefix/bin/python" -m pip install --quiet --no-compile --editable '.[test]' "${oldest[@]}"
"$prefix/bin/python" -m pip install --quiet --only-binary :all: --no-deps --target "$prefix/tensorrt/lean" \
    tensorrt-lean-cu13-{bindings,libs}==10.16.1.11
