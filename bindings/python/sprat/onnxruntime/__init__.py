"""The API of `onnxruntime` on the CPU, so that a script for it changes one import.

These modules import each other by their full names, since a program may also know them as `onnxruntime`.
"""

from sprat import __version__ as _sprat_version
from sprat.onnxruntime import capi
from sprat.onnxruntime._options import (
    ExecutionMode,
    ExecutionOrder,
    GraphOptimizationLevel,
    RunOptions,
    SessionOptions,
    get_all_providers,
    get_available_providers,
    set_seed,
)
from sprat.onnxruntime._session import InferenceSession, ModelMetadata, NodeArg
from sprat.onnxruntime._values import IOBinding, OrtValue

__all__ = [
    "ExecutionMode",
    "ExecutionOrder",
    "GraphOptimizationLevel",
    "IOBinding",
    "InferenceSession",
    "ModelMetadata",
    "NodeArg",
    "OrtValue",
    "RunOptions",
    "SessionOptions",
    "capi",
    "disable_telemetry_events",
    "enable_telemetry_events",
    "get_all_providers",
    "get_available_providers",
    "get_build_info",
    "get_device",
    "get_version_string",
    "preload_dlls",
    "set_default_logger_severity",
    "set_default_logger_verbosity",
    "set_seed",
]

# The release whose API this follows, since scripts choose their calls by it.
__version__ = "1.32.0"


def get_version_string() -> str:
    return __version__


def get_build_info() -> str:
    return f"sprat {_sprat_version}, with the API of ONNX Runtime {__version__}"


def get_device() -> str:
    return "CPU"


def set_default_logger_severity(severity: int) -> None:
    """sprat keeps no log."""


def set_default_logger_verbosity(verbosity: int) -> None:
    """sprat keeps no log."""


def disable_telemetry_events() -> None:
    """sprat has no telemetry."""


def enable_telemetry_events() -> None:
    """sprat has no telemetry."""


def preload_dlls(
    cuda: bool = True, cudnn: bool = True, msvc: bool = True, directory: str | None = None
) -> None:
    """sprat needs none of those libraries."""
