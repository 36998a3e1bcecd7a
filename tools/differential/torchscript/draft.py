"""The source of a `forward` method, written one statement at a time.

Each statement runs in PyTorch as it is added, so later ones can fit its result, and one that PyTorch rejects
is left out.
"""

import enum
import math
import random
import re
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch

from tools.differential.case import Array, Jitter
from tools.differential.compare import lower_quartile

FLOATS = (torch.float32,) * 10 + (torch.float64, torch.float16)
INTEGERS = (torch.int64, torch.int64, torch.int32, torch.int16, torch.int8, torch.uint8, torch.uint8)
DTYPES = (*FLOATS, *INTEGERS, torch.bool, torch.bool)
SIZES = (1, 1, 1, 2, 2, 3, 3, 4, 4, 5, 6, 7, 8, 9, 16, 17)
LARGE_INTEGERS = (2**24 + 1, 2**31, -(2**31) - 1, 2**53 + 1, -(2**53) - 1, 2**62 + 3, 2**63 - 1)


class Rounding(enum.Enum):
    """How far two correct runtimes may differ in a statement's float results."""

    NONE = enum.auto()
    SUMS = enum.auto()
    """Sums and products in any order."""
    FUNCTION = enum.auto()
    """An approximation, which is good to some last bits of 1 or of the result."""


class Rejected(Exception):
    """The statement does not suit its operands."""


def tensors_in(value: Any) -> list[torch.Tensor]:
    return [value] if isinstance(value, torch.Tensor) else list(value)


def jittered(x: Any, jitter: Jitter, floor: Array | float = 0) -> Any:
    """A float tensor with noise in proportion to each element plus `floor`. Anything else stays."""
    if not isinstance(x, torch.Tensor) or not x.is_floating_point():
        return x
    values = x.numpy()
    moved = jitter(values, np.abs(values) + floor)
    # The sign of a zero may also differ in all elements at once, which a sum over them would tell.
    together, zero = jitter(np.zeros(2, values.dtype))
    moved = np.where((values == 0) & np.signbit(together), zero, moved)
    return torch.empty_like(x).copy_(torch.from_numpy(moved))


def floor_for(result: torch.Tensor, expression: str, rounding: Rounding) -> Array | float:
    """How large a result counts as at least, for its rounding."""
    if "conv" not in expression:
        return 0.1 if rounding is Rounding.FUNCTION else 0
    # Winograd mixes neighbours, but must leave zeros as they are, and keep outliers to themselves.
    sizes = np.abs(result.numpy())
    floor: Array = lower_quartile(sizes) * (sizes > 0)
    return floor


class Draft:
    def __init__(self, seed: int) -> None:
        self.rng = random.Random(seed)
        self.numbers = np.random.default_rng(seed)
        self.inputs: dict[str, torch.Tensor] = {}
        self.module = torch.nn.Module()
        """Holds the constants and the layers."""
        self.statements: list[tuple[str, str, Rounding]] = []
        self.variables: dict[str, Any] = {"torch": torch, "self": self.module}
        self.values: list[str] = []
        """The variables that later statements and the outputs are drawn from."""

    def __getitem__(self, name: str) -> torch.Tensor:
        return eval(name, self.variables)

    @staticmethod
    def operands_of(expression: str) -> list[str]:
        return list(dict.fromkeys(re.findall(r"self\.c\d+|\b[vx]\d+", expression)))

    @staticmethod
    def writes(expression: str) -> bool:
        return "_(" in expression

    def chance(self, probability: float) -> bool:
        return self.rng.random() < probability

    def one_of(self, *choices: Any) -> Any:
        return self.rng.choice(choices)

    def shape(self, rank: int | None = None) -> list[int]:
        rank = self.one_of(0, 1, 1, 2, 2, 2, 3, 3, 4, 4, 5) if rank is None else rank
        return [self.rng.choice(SIZES[: len(SIZES) if rank < 4 else 10]) for _ in range(rank)]

    def data(self, shape: Sequence[int], dtype: torch.dtype, tame: bool = False) -> torch.Tensor:
        """Unless `tame`, it may hold exact zeros, ties, outliers, NaN, infinities and extreme integers."""
        draw = self.numbers.random(shape)
        if dtype == torch.bool:
            return torch.from_numpy(np.asarray(draw < self.one_of(0.1, 0.5, 0.5, 0.9)))
        if dtype.is_floating_point:
            values = self.numbers.standard_normal(shape) * self.one_of(1, 1, 1, 3)
            rare: Sequence[float] = self.one_of([-9999.0, 1e4], [math.nan], [math.inf, -math.inf], [-90.0])
            if not tame and self.chance(0.25):
                values = np.round(values * 2) / 2 + 0.0
        else:
            limits = torch.iinfo(dtype)
            values = self.numbers.integers(max(limits.min, -9), 10, shape)
            rare = [n for n in (limits.min, limits.max, *LARGE_INTEGERS) if limits.min <= n <= limits.max]
        if not tame and self.chance(0.2):
            values = np.where(draw > 0.5, 0, values)
        if not tame and self.chance(0.1 if dtype.is_floating_point else 0.4):
            share = 0.03 if dtype.is_floating_point else 0.3
            values = np.where(draw < share, self.numbers.choice(rare, shape), values)
        return torch.from_numpy(np.array(values)).to(dtype)

    def input(self, data: torch.Tensor) -> str:
        name = f"x{len(self.inputs)}"
        self.inputs[name] = data
        self.variables[name] = data.clone()
        return name

    def constant(self, data: torch.Tensor) -> str:
        name = f"c{len(self.module._buffers)}"
        self.module.register_buffer(name, data)
        return f"self.{name}"

    def layer(self, layer: torch.nn.Module) -> str:
        name = f"m{len(self.module._modules)}"
        self.module.add_module(name, layer.eval())
        return f"self.{name}"

    def weights(self, *shape: int) -> str:
        data = self.data(shape, torch.float32, tame=True) / math.sqrt(max(math.prod(shape[1:]), 1))
        return self.input(data) if self.chance(0.05) else self.constant(data)

    def fresh(self, shape: Sequence[int], dtype: torch.dtype = torch.float32, tame: bool = False) -> str:
        return self.input(self.data(shape, dtype, tame))

    def existing(self, fits: Callable[[torch.Tensor], bool]) -> str | None:
        """A variable that fits, most often the latest."""
        found = [name for name in self.values if fits(self[name])]
        if not found:
            return None
        return found[-1] if self.chance(0.6) else self.rng.choice(found)

    def let(self, expression: str, rounding: Rounding = Rounding.NONE) -> str:
        """Adds `name = expression`. Of several results, each gets a variable, and the first is returned."""
        name = f"v{len(self.statements)}"
        try:
            value = eval(expression, self.variables)
        except (RuntimeError, IndexError, ValueError, TypeError, OverflowError, AssertionError) as error:
            raise Rejected from error
        parts = tensors_in(value)
        if not parts or any(part.numel() > 40_000 or part.dim() > 6 for part in parts):
            raise Rejected
        # sprat keeps half-precision results in float32 where it can, so it overflows later than PyTorch.
        overflows = any(part.dtype == torch.float16 and part.isinf().any() for part in parts)
        if overflows and rounding is not Rounding.NONE and not self.writes(expression):
            raise Rejected
        # Whether an overflow meets a zero depends on the order of a product, and PyTorch's own loops disagree
        # on whether an exponent beyond float32's whole numbers is odd.
        is_unsteady = "prod(" in expression or re.search(r"pow\(.*\d{9}", expression)
        if is_unsteady and not all(part.isfinite().all() for part in parts) and not self.writes(expression):
            raise Rejected
        self.variables[name] = value
        self.statements.append((name, expression, rounding))
        if not isinstance(value, torch.Tensor):
            items = [self.let(f"{name}[{i}]") for i in range(min(len(parts), 3))]
            return items[0]
        if not value.is_quantized:
            self.values.append(name)
        return name

    def replay(self, jitter: Jitter) -> dict[str, Any]:
        """The variables after a run with jitter on the operands and results of each statement that rounds."""
        variables = {"torch": torch, "self": self.module} | {k: x.clone() for k, x in self.inputs.items()}
        for name, expression, rounding in self.statements:
            operands: dict[str, Any] = {}
            # A write must reach the variable itself.
            if rounding is not Rounding.NONE and not self.writes(expression):
                for operand in self.operands_of(expression):
                    value = eval(operand, variables)
                    # Integers that are summed as floats are rounded like floats.
                    if (
                        re.search(r"(sum|mean)\(.*dtype=torch\.float", expression)
                        and not value.is_floating_point()
                    ):
                        value = value.float()
                    operands[operand.removeprefix("self.")] = jittered(value, jitter)
                expression = expression.replace("self.c", "c")
            variables[name] = eval(expression, variables, operands)
            if rounding is not Rounding.NONE:
                for part in tensors_in(variables[name]):
                    if part.is_floating_point():
                        part.copy_(jittered(part, jitter, floor_for(part, expression, rounding)))
        return variables
