"""Where the files that come with the package are, and where it keeps what it builds or downloads."""

import os
from pathlib import Path

import platformdirs

_PACKAGE = Path(__file__).parent
DDS_PROFILE = _PACKAGE / "fastdds.xml"
KERNELS = _PACKAGE / "kernels"
MANIFESTS = _PACKAGE / "manifests"
WEIGHTS = _PACKAGE / "models" / "weights"


def cache_dir() -> Path:
    """The folder for kernels, engines and downloads: $POINT_PERCEPTION_CACHE, or the user's cache."""
    return Path(os.environ.get("POINT_PERCEPTION_CACHE") or platformdirs.user_cache_dir("point_perception"))
