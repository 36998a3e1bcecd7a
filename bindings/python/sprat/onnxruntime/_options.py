"""Settings. Those that only tune ONNX Runtime's speed, memory or log are kept, and change nothing."""

import enum
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NoReturn

from sprat.onnxruntime._errors import failure

CPU = "CPUExecutionProvider"
Provider = str | tuple[str, dict[Any, Any]]

# The beginnings of the keys that leave a model's meaning alone, and ask for no file. Some allow
# approximations, which sprat does not need to take up.
_TUNING_KEYS = (
    "disable_synchronize_execution_providers",
    "gpu_graph_id",
    "memory.",
    "mlas.",
    "optimization.",
    "session.allow_released_opsets_only",
    "session.disable_aot_function_inlining",
    "session.disable_double_qdq_remover",
    "session.disable_prepacking",
    "session.disable_quant_qdq",
    "session.dynamic_block_base",
    "session.enable_quant_qdq_cleanup",
    "session.force_spinning_stop",
    "session.inter_op",
    "session.intra_op",
    "session.load_model_format",
    "session.qdq",
    "session.set_denormal_as_zero",
    "session.strict_shape_type_inference",
    "session.use_",
    "session.x64quantprecision",
)

_seed: int | None = None


def set_seed(seed: int) -> None:
    """Makes the random operators of later sessions repeat. Their numbers are not ONNX Runtime's."""
    global _seed
    _seed = seed % 2**64


def chosen_seed() -> int | None:
    return _seed


def get_available_providers() -> list[str]:
    return [CPU]


def get_all_providers() -> list[str]:
    return [CPU]


def check_providers(providers: Sequence[Provider] | None) -> None:
    """As in ONNX Runtime's package for the CPU, any other provider is passed over with a warning."""
    for provider in [providers] if isinstance(providers, str) else providers or ():
        name = provider if isinstance(provider, str) else provider[0]
        if name != CPU:
            warnings.warn(f"provider '{name}' is not available, so {CPU} is used", UserWarning, stacklevel=3)


def _refuse(what: str, advice: str) -> NoReturn:
    raise failure(f"sprat cannot honour {what}. {advice}", "unsupported")


def _check_key(key: str) -> None:
    if not key.startswith(_TUNING_KEYS):
        _refuse(f"the setting '{key}'", "Leave it out if the results do not depend on it")


def _entry(entries: dict[str, str], key: str) -> str:
    if key not in entries:
        raise failure(f"there is no setting '{key}'", "invalid_option")
    return entries[key]


class GraphOptimizationLevel(enum.IntEnum):
    ORT_DISABLE_ALL = 0
    ORT_ENABLE_BASIC = 1
    ORT_ENABLE_EXTENDED = 2
    ORT_ENABLE_LAYOUT = 3
    ORT_ENABLE_ALL = 99


class ExecutionMode(enum.IntEnum):
    ORT_SEQUENTIAL = 0
    ORT_PARALLEL = 1


class ExecutionOrder(enum.IntEnum):
    DEFAULT = 0
    PRIORITY_BASED = 1
    MEMORY_EFFICIENT = 2


@dataclass(slots=True, eq=False)
class SessionOptions:
    """`intra_op_num_threads` is the number of threads, and 0 is one for each physical core."""

    intra_op_num_threads: int = 0
    inter_op_num_threads: int = 0
    graph_optimization_level: GraphOptimizationLevel = GraphOptimizationLevel.ORT_ENABLE_ALL
    execution_mode: ExecutionMode = ExecutionMode.ORT_SEQUENTIAL
    execution_order: ExecutionOrder = ExecutionOrder.DEFAULT
    enable_cpu_mem_arena: bool = True
    enable_mem_pattern: bool = True
    enable_mem_reuse: bool = True
    use_deterministic_compute: bool = False
    use_per_session_threads: bool = True
    logid: str = ""
    log_severity_level: int = -1
    log_verbosity_level: int = 0
    enable_profiling: bool = False
    profile_file_prefix: str = "onnxruntime_profile_"
    optimized_model_filepath: str = ""
    _entries: dict[str, str] = field(default_factory=dict, init=False)
    _sizes: dict[str, int] = field(default_factory=dict, init=False)

    def add_session_config_entry(self, key: str, value: str) -> None:
        _check_key(key)
        self._entries[key] = value

    def get_session_config_entry(self, key: str) -> str:
        return _entry(self._entries, key)

    def add_free_dimension_override_by_name(self, name: str, size: int) -> None:
        self._sizes[name] = size

    def add_free_dimension_override_by_denotation(self, denotation: str, size: int) -> NoReturn:
        _refuse("a dimension's denotation", "Use add_free_dimension_override_by_name")

    def add_initializer(self, name: str, value: Any) -> NoReturn:
        _refuse(f"another value for the initializer '{name}'", "Save the model with that value")

    def add_external_initializers(self, names: Sequence[str], values: Sequence[Any]) -> NoReturn:
        _refuse("other values for initializers", "Save the model with those values")

    def register_custom_ops_library(self, path: str) -> NoReturn:
        _refuse("a library of custom operators", "Export the model with standard ones")

    def has_providers(self) -> bool:
        return False

    def _check(self) -> None:
        if self.optimized_model_filepath:
            _refuse("optimized_model_filepath", "It optimizes in memory; leave the path empty")
        if self.enable_profiling:
            _refuse("enable_profiling", "sprat.profile(model, trace=FILE) writes such a trace")


@dataclass(slots=True, eq=False)
class RunOptions:
    """`terminate` stops the runs that have not begun."""

    terminate: bool = False
    only_execute_path_to_fetches: bool = False
    logid: str = ""
    log_severity_level: int = -1
    log_verbosity_level: int = 0
    _entries: dict[str, str] = field(default_factory=dict, init=False)

    def add_run_config_entry(self, key: str, value: str) -> None:
        _check_key(key)
        self._entries[key] = value

    def get_run_config_entry(self, key: str) -> str:
        return _entry(self._entries, key)

    def add_active_adapter(self, adapter: Any) -> NoReturn:
        _refuse("a LoRA adapter", "Merge it into the model's weights")
