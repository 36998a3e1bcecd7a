"""Single calls of PyTorch's operators, as templates whose fields are drawn to suit the operand `{x}`."""

import math
from typing import Any

import torch

from tools.differential.torchscript.draft import (
    DTYPES,
    FLOATS,
    INTEGERS,
    LARGE_INTEGERS,
    Draft,
    Rejected,
    Rounding,
)

SMALL_NUMBERS = (0, 1, 1, 2, 3, -1, -2, 5, 0.0, 1.0, 0.5, -0.5, 2.0, 2.5, -1.5, 0.1, 6.0)
EDGE_NUMBERS = (-1, -129, 127, 128, 255, 256, 300, 40000, -40000, 1e10, True, *LARGE_INTEGERS)


class Fields:
    """Each method draws the field of its name. `{d}` is drawn once, and `{size}` is that axis's."""

    def __init__(self, draft: Draft, x: str) -> None:
        self.draft, self.name, self.tensor = draft, x, draft[x]
        self.axis = self.e()
        self.length = self.tensor.shape[self.axis] if self.tensor.dim() else 1

    def __getitem__(self, field: str) -> Any:
        return getattr(self, field)()

    def operand(self, shape: list[int], dtype: torch.dtype) -> str:
        draft = self.draft
        known = draft.existing(lambda y: list(y.shape) == shape and y.dtype == dtype)
        if known and draft.chance(0.5):
            return known
        data = draft.data(shape, dtype)
        return draft.constant(data) if draft.chance(0.4) else draft.input(data)

    def broadcast_shape(self) -> list[int]:
        shape = list(self.tensor.shape)
        if self.draft.chance(0.5):
            return shape
        return [self.draft.one_of(size, 1) for size in shape[self.draft.rng.randint(0, len(shape)) :]]

    def x(self) -> str:
        return self.name

    def filled(self) -> str:
        """x, for the operators that PyTorch skips altogether on an empty tensor."""
        if self.tensor.numel() == 0:
            raise Rejected
        return self.name

    def wide(self) -> str:
        """x, for the products that PyTorch lets overflow on the way in half precision."""
        if self.tensor.dtype == torch.float16:
            raise Rejected
        return self.name

    def y(self) -> str:
        """A tensor that broadcasts to x, at times of another dtype."""
        dtype = self.t() if self.draft.chance(0.35) else self.tensor.dtype
        return self.operand(self.broadcast_shape(), dtype)

    def same(self) -> str:
        return self.operand(list(self.tensor.shape), self.tensor.dtype)

    def other(self) -> str:
        """A tensor of x's shape and any dtype, which shares no memory with it."""
        return self.draft.fresh(self.tensor.shape, self.draft.one_of(self.tensor.dtype, self.t()))

    def mask(self) -> str:
        return self.operand(self.broadcast_shape(), torch.bool)

    def whole_mask(self) -> str:
        return self.draft.fresh(self.tensor.shape, torch.bool)

    def n(self) -> Any:
        """A number, which x's dtype often cannot hold."""
        edge = self.draft.chance(0.1 if self.tensor.is_floating_point() else 0.5)
        return self.draft.rng.choice(EDGE_NUMBERS if edge else SMALL_NUMBERS)

    def yn(self) -> Any:
        return self.y() if self.draft.chance(0.5) else self.n()

    def f(self) -> float:
        return float(self.draft.one_of(0.1, 0.25, 0.5, 1, 1.5, 2, 3))

    def i(self) -> int:
        return self.draft.rng.randint(-3, 3)

    def p(self) -> int:
        return self.draft.rng.randint(1, 3)

    def b(self) -> bool:
        return self.draft.chance(0.5)

    def t(self) -> torch.dtype:
        return self.draft.rng.choice(DTYPES)

    def held(self) -> torch.dtype:
        """A dtype for x to be cast to. C++ leaves a float undefined in an integer that cannot hold it."""
        dtype, x = self.t(), self.tensor
        if x.is_floating_point() and dtype in INTEGERS:
            limits = torch.iinfo(dtype)
            if not bool(((x.double() > limits.min - 1.0) & (x.double() < float(limits.max))).all()):
                raise Rejected
        return dtype

    def ft(self) -> torch.dtype:
        return self.draft.one_of(torch.float32, torch.float64)

    def d(self) -> int:
        return self.axis

    def e(self) -> int:
        rank = max(self.tensor.dim(), 1)
        return self.draft.rng.randrange(-rank, rank)

    def order(self) -> list[int]:
        return self.draft.rng.sample(range(self.tensor.dim()), self.tensor.dim())

    def axes(self) -> list[int]:
        return self.order()[: self.p()] or [0]

    def size(self) -> int:
        return self.length

    def k(self) -> int:
        return self.draft.rng.randint(1, max(self.length, 1))

    def at(self) -> int:
        return self.draft.rng.randint(-self.length, max(self.length - 1, 0))

    def shape(self) -> list[int]:
        return self.draft.shape(self.p())

    def regrouped(self) -> list[int]:
        left, shape = self.tensor.numel(), []
        for _ in range(self.draft.rng.randint(0, 3)):
            shape.append(self.draft.rng.choice([n for n in range(1, 10) if left % n == 0]))
            left //= shape[-1]
        shape.insert(self.draft.rng.randint(0, len(shape)), -1)
        return shape

    def grown(self) -> list[int]:
        return [self.p()] * self.b() + [self.p() if size == 1 else -1 for size in self.tensor.shape]

    def times(self) -> list[int]:
        return [self.draft.one_of(1, 1, 2) for _ in range(max(self.tensor.dim() + self.b(), 1))]

    def pads(self) -> list[int]:
        return [self.draft.one_of(0, 1, 1, 2, -1) for _ in range(2 * self.p())]

    def positions(self, shape: list[int], lowest: int = 0) -> str:
        data = torch.from_numpy(self.draft.numbers.integers(lowest, max(self.length, 1), shape))
        return self.draft.constant(data) if self.b() else self.draft.input(data)

    def picks(self) -> str:
        return self.positions([self.p()])

    def signed_picks(self) -> str:
        return self.positions([self.draft.one_of(1, 2)] * self.draft.one_of(1, 2), -self.length)

    def places(self) -> str:
        return self.positions(list(self.tensor.shape))

    def distinct_places(self) -> str:
        return self.draft.input(self.draft.data(self.tensor.shape, torch.float32, True).argsort(self.axis))

    def matrix(self) -> str:
        return self.operand([*self.tensor.shape[-1:], self.draft.one_of(1, 3, 8)], self.tensor.dtype)

    def row(self) -> str:
        return self.operand(list(self.tensor.shape[-1:]), self.tensor.dtype)

    def channels(self) -> str:
        return self.operand(list(self.tensor.shape[1:2]), self.tensor.dtype)

    def bounds(self) -> str:
        """Of a short range."""
        start = self.draft.one_of(0, -3, 250, 0.5, 2**24 + 1, 2**53 + 1, -(2**62) - 1)
        step = self.draft.one_of(1, 1, 2, -3, 2**53 + 1) if isinstance(start, int) else 0.3
        return f"{start}, {start + step * self.p() + self.b() * int(math.copysign(1, step))}, {step}"


def calls(form: str, names: str) -> list[str]:
    return [form.replace("@", name) for name in names.split()]


F = "torch.nn.functional"

MOVES = [
    *calls("{x}.@({regrouped})", "view reshape reshape"),
    *calls("{x}.@({d})", "squeeze unsqueeze flatten unbind"),
    *calls("{x}.@()", "squeeze flatten t contiguous clone detach tril triu"),
    *calls("{x}.@({d}, {e})", "transpose transpose movedim flatten"),
    *calls("torch.@({x}, {i})", "tril triu"),
    *calls("torch.@([{x}, {same}], {d})", "cat stack"),
    *calls("torch.@([{other}, {x}, {x}], {d})", "cat stack"),
    *calls("{x}.@({k}, {d})", "split chunk"),
    *calls("{x}.@({times})", "repeat tile"),
    *calls(F + ".pad({x}, {pads}, '@')", "reflect replicate"),
    F + ".pad({x}, [{p}, 1], 'circular')",
    "{x}.mT",
    *calls("{x}.@(memory_format=torch.channels_last)", "contiguous clone to"),
    *calls("{x}.@({same})", "type_as view_as reshape_as expand_as"),
    "{x}.to({x}.dtype, copy={b})",
    "{x}.squeeze({axes})",
    "{x}.split([1, {size} - 1], {d})",
    "{x}.repeat_interleave({places}.flatten()[:1], {d})",
    "{x}[{picks}[:1], ..., 0]",
    "{x}.index_put([{whole_mask}], {x}.flatten()[0])",
    "torch.meshgrid([{row}, {x}.flatten()[:3]], indexing='xy')",
    F + ".embedding({picks}, {x}.movedim({d}, 0).flatten(1))",
    *calls("torch.@({filled}, {p})", "pixel_shuffle pixel_unshuffle channel_shuffle"),
    *["{x}.permute({order})"] * 3,
    "{x}.expand({grown})",
    "{x}.unflatten({d}, [1, -1])",
    "{x}.select({d}, {at})",
    "{x}.narrow({d}, {at}, 1)",
    "{x}[{i}:]",
    "{x}[..., {i}::{p}]",
    "{x}[:, :{i}]",
    "{x}[None, ..., {i}]",
    "{x}.unfold({d}, {k}, {p})",
    "{x}.diagonal({i}, {d}, {e})",
    "{x}.flip({axes})",
    "{x}.roll({i}, {d})",
    "{x}.repeat_interleave({p}, {d})",
    "{x}.index_select({d}, {picks})",
    "{x}.transpose(0, {d})[{signed_picks}]",
    "{x}.movedim({d}, -1)[..., {signed_picks}]",
    "{x}[{whole_mask}]",
    "{x}.masked_select({mask})",
    "{x}.nonzero()",
    "{x}.gather({d}, {places})",
    "{x}.scatter({d}, {distinct_places}, {same})",
    "{x}.scatter({d}, {places}, {n})",
    "torch.constant_pad_nd({x}, {pads}, {n})",
    F + ".pad({x}, {pads}, value={f})",
]

EXACT = [
    *calls("torch.@({x}, {yn})", "eq ne lt le gt ge") * 2,
    *calls("torch.@({x}, {y})", "maximum minimum max min logical_and logical_or logical_xor"),
    *calls("torch.@({x}, {yn})", "bitwise_and bitwise_or bitwise_xor clamp_min clamp_max"),
    *calls("torch.@({x}, {yn})", "fmod remainder floor_divide"),
    *calls("torch.div({x}, {yn}, rounding_mode='@')", "floor trunc"),
    *calls("{x} @ {p}", "<< >>"),
    *calls("torch.@({x})", "abs neg sign relu floor ceil round trunc isnan isinf isfinite logical_not"),
    *calls("torch.@({x})", "bitwise_not any all max min argmax argmin nan_to_num zeros_like ones_like"),
    *calls("torch.@({x}, {d}, {b})", "max min argmax argmin argmax argmin any all"),
    *calls("torch.@({x}, {axes}, {b})", "amax amin"),
    *calls("torch.@({x}, dim={d}, descending={b}, stable=True)", "sort argsort"),
    *["torch.clamp({x}, {n}, {n})", "{x}.to({held})", "torch.where({mask}, {x}, {yn})"] * 3,
    "torch.clamp({x}, {y}, {y})",
    "torch.clamp({x}, max={n})",
    "torch.where({mask}, {n}, {n})",
    "torch.topk({x}, {k}, {d}, {b})[0]",
    "torch.masked_fill({x}, {mask}, {n})",
    "torch.threshold({x}, {n}, {n})",
    "torch.ops.aten.hardtanh({x}, {n}, {n})",
    F + ".relu6({x})",
    "torch.nan_to_num({x}, {f}, {f})",
    "torch.full_like({x}, {n})",
    "torch.full({shape}, {n})",
    "torch.full({shape}, {n}, dtype={t})",
    "{x}.new_full({shape}, {n})",
    "{x}.new_ones({shape})",
    "torch.tensor([{n}])",
    "torch.scalar_tensor({n}, dtype={t})",
    "torch.full_like({x}, {n}, dtype={t})",
    "torch.zeros_like({x}, dtype={t})",
    "torch.tensor([[{i}, int({n})], [0, 1]], dtype={t})",
    "torch.as_tensor({x}, dtype={held})",
    "torch.masked_fill({x}, {mask}, {same}.flatten()[0])",
    "torch.full([2], {other}.flatten()[0].item())",
    "torch.eq({x}, {other}.flatten()[-1].item())",
    "torch.tensor(int({places}.sum()) // -{p} + int({places}.sum()) % -3)",
    "{x} if bool({whole_mask}.any()) else {same}",
    *calls("torch.tensor({n} @ (len({x}) + 1))", "// % / - < =="),
    *calls("torch.tensor(@(len({x}), {n}))", "min max"),
    *calls("torch.tensor(@(len({x}) * -{f}))", "int round abs float bool"),
    "torch.tensor(len({x}) ** {p})",
    "torch.eye({p}, {p}, dtype={t})",
    F + ".one_hot({places}, {size})",
]

SUMS = [
    *calls("torch.@({x}, {yn})", "add sub mul div") * 3,
    *calls("{n} @ {x}", "+ - *"),
    *calls("torch.@({x}, {yn}, alpha={n})", "add sub rsub"),
    *calls("torch.@({x})", "square sum mean reciprocal"),
    *calls("torch.@({x}, {axes}, {b})", "sum mean") * 2,
    *calls("torch.@({x}, {d}, dtype={held})", "sum cumsum"),
    "torch.prod({x}, {d}, dtype={ft})",
    "torch.cumsum({x}, {d})",
    "torch.prod({wide}, {d})",
    *calls("torch.@({x}, {y}, {y}, value={n})", "addcmul addcdiv"),
    "torch.mean({x}, {axes}, dtype={ft})",
    "torch.sum({x}, dtype={held})",
    "{x} * {x}.size({d})",
    "{x} + {x}.size({d}) // {p}",
    "torch.lerp({x}, {same}, {f})",
    "torch.lerp({x}, {same}, {same})",
    "torch.scatter_add({x}, {d}, {places}, {same})",
    "torch.matmul({x}, {matrix})",
    "torch.matmul({x}, {row})",
    "torch.matmul({x}, {same}.transpose(-1, -2))",
    "torch.einsum('...i,ij->...j', [{x}, {matrix}])",
    "torch.addmm({x}[:, :1], {x}, {matrix}, beta={n}, alpha={n})",
    "torch.baddbmm({x}[:, :, :1], {x}, {same}.transpose(1, 2), beta={n}, alpha={n})",
    "{x}.transpose(0, {d}).index_put([{picks}], {x}.flatten()[0], True)",
    "torch.sum({x}, None, {b})",
    "torch.prod({x}.flatten()[:6], dtype={ft})",
    "torch.prod({wide}.flatten()[:6])",
    "torch.dot({row}, {row})",
    "torch.outer({x}, {y})",
    "torch.prelu({x}, {channels})",
    F + ".leaky_relu({x}, {f})",
    "torch.arange({bounds})",
    "torch.arange({bounds}, dtype=torch.int64)",
    "torch.arange({size}, dtype={t})",
    "torch.linspace({i}, {f}, {k}, dtype={ft})",
    "torch.linspace({i}, {p} * 5, {k}, dtype=torch.int64)",
]

FUNCTIONS = [
    *calls("torch.@({x})", "exp expm1 log log2 log10 log1p sqrt rsqrt sigmoid tanh erf sin cos tan logit"),
    *calls("torch.@({x})", "asin acos atan sinh cosh asinh acosh atanh selu var std norm"),
    *calls(F + ".@({x})", "gelu silu hardswish hardsigmoid mish logsigmoid softplus elu"),
    *calls(F + ".@({x}, {f})", "elu celu softplus"),
    *calls("torch.@({x}, {d})", "softmax log_softmax") * 2,
    *calls("torch.@({x}, {d}, dtype={ft})", "softmax log_softmax"),
    *calls("torch.@({x}, {axes}, {b}, {b})", "var std"),
    # Its running mean makes NaN of an infinity or not, depending on where that stands.
    "torch.var_mean({x}.nan_to_num(0.0, 1.0, -1.0), {axes}, {b}, {b})",
    *calls("torch.pow({x}, @)", "{yn} {i} {f} {n}"),
    "torch.pow({n}, {x})",
    "torch.atan2({x}, {y})",
    *calls("torch.@({x}, {b})", "var std"),
    *calls("torch.norm({x}, @, {axes}, {b})", "'fro' 1 3.0 float('inf')"),
    "torch.logit({x}, 0.1)",
    "torch.logsumexp({x}, {axes}, {b})",
    "torch.var({x}, {axes}, correction={p})",
    "torch.linalg.vector_norm({x}, {i}, {axes}, {b})",
    "torch.linalg.vector_norm({x}, {f}, dtype={ft})",
    F + ".gelu({x}, approximate='tanh')",
    F + ".glu({x}, {d})",
    F + ".normalize({x}, 2.0, {d})",
    "torch.layer_norm({x}, [{x}.size(-1)], {row}, {row}, 1e-2)",
    "torch.rms_norm({x}, [{x}.size(-1)], {row}, 1e-2)",
    "torch.group_norm({x}, {p}, {channels}, {channels}, 1e-2)",
    "torch.instance_norm({x}, None, None, None, None, True, 0.1, 1e-2, False)",
]

WRITES = [
    *calls("{x}.@({n})", "fill_ clamp_min_ clamp_max_ eq_ gt_"),
    *calls("{x}.@()", "zero_ relu_ neg_ abs_ floor_ logical_not_ tril_"),
    "{x}.masked_fill_({whole_mask}, {n})",
    "{x}.index_put_([{whole_mask}], torch.ones([1], dtype={x}.dtype))",
    *calls("{x}.@({other})", "bitwise_and_ bitwise_xor_ logical_or_ le_"),
    "{x}.copy_({x}.flip({axes}))",
    "{x}.scatter_({d}, {places}, {n})",
    "{x}.copy_({other}.to(torch.bool))",
]
ROUNDED_WRITES = [
    *calls("{x}.@({n})", "add_ sub_ mul_ div_"),
    *calls("{x}.@({other})", "add_ sub_ mul_"),
]


def operand(draft: Draft, dtypes: tuple[torch.dtype, ...]) -> str:
    known = draft.existing(lambda x: x.dtype in dtypes) if draft.chance(0.85) else None
    return known or draft.let(draft.fresh(draft.shape(), draft.rng.choice(dtypes)))


def apply(draft: Draft, templates: list[str], rounding: Rounding, x: str) -> str:
    return draft.let(draft.rng.choice(templates).format_map(Fields(draft, x)), rounding)


def move(draft: Draft) -> None:
    apply(draft, MOVES, Rounding.NONE, operand(draft, DTYPES))


def select(draft: Draft) -> None:
    apply(draft, EXACT, Rounding.NONE, operand(draft, DTYPES))


def add_up(draft: Draft) -> None:
    apply(draft, SUMS, Rounding.SUMS, operand(draft, DTYPES))


def approximate(draft: Draft) -> None:
    apply(draft, FUNCTIONS, Rounding.FUNCTION, operand(draft, DTYPES if draft.chance(0.3) else FLOATS))


def write_through_views(draft: Draft) -> None:
    """Writes to a tensor or to what may be a view of it, so that the other variables may change too."""
    x = operand(draft, DTYPES)
    for _ in range(draft.rng.randint(0, 2)):
        x = apply(draft, MOVES, Rounding.NONE, x)
    target = draft[x]
    stored = {constant.untyped_storage().data_ptr() for constant in draft.module.buffers()}
    # PyTorch leaves a write undefined where elements overlap, as after `expand` and `unfold`.
    places = torch.arange(target.untyped_storage().nbytes()).as_strided(target.shape, target.stride())
    if target.untyped_storage().data_ptr() in stored or places.unique().numel() < target.numel():
        raise Rejected
    if draft.chance(0.6):
        apply(draft, WRITES, Rounding.NONE, x)
    else:
        apply(draft, ROUNDED_WRITES, Rounding.SUMS, x)
