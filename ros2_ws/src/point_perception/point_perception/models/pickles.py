"""A stand-in for the pickle module under which `torch.load` builds tensors and plain data, and nothing else.

Every other name in a file becomes an inert placeholder, so checkpoints load without the libraries that wrote them,
and code in a pickle does not run.
"""

import pickle
from collections import OrderedDict
from typing import IO, Any

import torch


class Placeholder:
    """Takes the place of any class or function, and swallows whatever a pickle does to it."""

    def __init__(self, *arguments: Any, **keywords: Any) -> None:
        pass

    def __call__(self, *arguments: Any) -> "Placeholder":
        return self

    __setstate__ = __setitem__ = append = extend = add = __call__


class Unpickler(pickle.Unpickler):
    """`torch.load` resolves the storage types itself and asks here for the rest."""

    def find_class(self, module: str, name: str) -> Any:
        if (module, name) == ("collections", "OrderedDict"):
            return OrderedDict
        # Fresh objects each time: a pickle can set attributes on whatever it is given.
        if (module, name) == ("torch._utils", "_rebuild_tensor_v2"):
            return lambda storage, offset, size, stride, *_: torch._utils._rebuild_tensor(storage, offset, size, stride)
        if (module, name) == ("torch._utils", "_rebuild_parameter"):
            return lambda tensor, *_: tensor
        return type("Placeholder", (Placeholder,), {})


def load(file: IO[bytes], **options: Any) -> Any:
    """As `pickle.load`; torch's older format calls it."""
    return Unpickler(file, **options).load()
