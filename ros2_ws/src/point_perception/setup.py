"""The build that colcon runs. pip uses the pyproject.toml at the repository's root, which lists the dependencies."""

from pathlib import Path
from xml.etree import ElementTree

from setuptools import find_packages, setup

NAME = "point_perception"
package = ElementTree.parse("package.xml")


def files(folder: str) -> list[str]:
    return sorted(str(path) for path in Path(folder).iterdir() if path.is_file())


setup(
    name=NAME,
    version=package.findtext("version"),
    description=package.findtext("description"),
    packages=find_packages(include=[f"{NAME}*"]),
    package_data={NAME: ["fastdds.xml", "kernels/*", "manifests/*.yaml", "models/weights/*"]},
    data_files=[
        ("share/ament_index/resource_index/packages", [f"resource/{NAME}"]),
        (f"share/{NAME}", ["package.xml"]),
        (f"share/{NAME}/config", files("config")),
        (f"share/{NAME}/launch", files("launch")),
    ],
    entry_points={
        "console_scripts": [
            f"{NAME} = {NAME}.ros.main:main",
            f"{NAME}_rviz = {NAME}.ros.viewer:main",
            f"point-perception = {NAME}.cli.app:main",
        ]
    },
    zip_safe=False,
)
