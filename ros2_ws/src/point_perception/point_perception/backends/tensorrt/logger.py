"""TensorRT's messages and its way of failing, turned into Python's."""

import logging
from typing import Any

import tensorrt as trt

from point_perception.ops.cuda.library import CudaError

_log = logging.getLogger(__name__)


class _Logger(trt.ILogger):
    """Passes TensorRT's messages to `logging`, but for errors, which go into the exception that follows them."""

    def __init__(self) -> None:
        trt.ILogger.__init__(self)
        self._first_error = ""

    def log(self, severity: Any, message: str) -> None:
        if severity in (trt.ILogger.Severity.INTERNAL_ERROR, trt.ILogger.Severity.ERROR):
            self._first_error = self._first_error or " ".join(message.split())
        _log.log(
            logging.WARNING if severity == trt.ILogger.Severity.WARNING else logging.DEBUG, "TensorRT: %s", message
        )

    def start(self, kind: Any) -> Any:
        """A Builder or a Runtime. Where TensorRT cannot make one, the bindings raise a TypeError with no cause."""
        try:
            made = kind(self)
        except TypeError:
            made = None
        return self.require(made, "start (install tensorrt-cu12 or -cu13 to suit the driver, or update the driver)")

    def require(self, result: Any, action: str, error: type[CudaError] = CudaError, cause: str = "") -> Any:
        """`result`, unless it is None or False, which is how TensorRT fails. `cause` replaces the logged one."""
        cause, self._first_error = " ".join(cause.split()) or self._first_error, ""
        if result is None or result is False:
            raise error(f"TensorRT could not {action}: {cause or 'it gave no cause'}")
        return result


LOGGER = _Logger()
"""TensorRT takes one logger for the life of the process."""
