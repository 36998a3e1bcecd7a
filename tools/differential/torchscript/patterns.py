"""Layers, and the idioms that sprat's passes look for: each as it is usually written, or nearly so."""

import math
from collections.abc import Callable

import torch
from torch.ao.nn import quantized

from tools.differential.torchscript.draft import Draft, Rounding
from tools.differential.torchscript.operators import MOVES, F, Fields, apply

SUMS, FUNCTION = Rounding.SUMS, Rounding.FUNCTION
FACTORS = (0.3, 0.5, 0.6, 0.7, 1.0, 1.01, 1.1, 1.2, 1.3, 1.5, 1.7, 2.0, 2.0, 2.01, 2.1, 2.3, 3.0, 1 / 3)


def floats(draft: Draft, rank: int) -> str:
    known = draft.existing(lambda x: x.dtype == torch.float32 and x.dim() == rank and x.numel() > 0)
    return known if known and draft.chance(0.8) else draft.fresh(draft.shape(rank))


def image(draft: Draft, axes: int = 2) -> str:
    def fits(x: torch.Tensor) -> bool:
        return bool(x.dtype == torch.float32 and x.dim() == axes + 2 and x.numel() > 0)

    known = draft.existing(fits)
    if known and draft.chance(0.8):
        return known
    sides = [draft.one_of(1, 3, 4, 5, 8, 9, 12, 13)] * axes if draft.chance(0.6) else draft.shape(axes)
    channels = draft.one_of(1, 2, 3, 4, 8, 16, 17, 32) if axes < 3 else draft.one_of(1, 2, 4)
    return draft.fresh([draft.one_of(1, 1, 1, 2), channels, *sides])


def nearly(draft: Draft, usual: float) -> float:
    return usual if draft.chance(0.85) else usual * float(draft.one_of(2, 0.5, -1, 1.01))


def stray(draft: Draft, x: str, probability: float = 0.1) -> str:
    """x, or at times x after an operator that the idiom does not have."""
    if not draft.chance(probability):
        return x
    return draft.let(x + draft.one_of(" * 2.0", " * 0.5", " / 2.0", " + 1.0", " * -1.0", ".relu()"), SUMS)


def finish_layer(draft: Draft, y: str, channel_axis: int) -> None:
    """What a layer can absorb, and what can tell that it was computed another way."""
    for _ in range(draft.rng.randint(0, 3)):
        shape = draft[y].shape
        axis = channel_axis % len(shape) if draft.chance(0.8) else draft.rng.randrange(len(shape))
        along = [shape[axis]] + [1] * (len(shape) - axis - 1)
        kind = draft.rng.randrange(6)
        if kind < 2:
            operands = [y, draft.constant(draft.data(along, torch.float32, tame=draft.chance(0.8)))]
            draft.rng.shuffle(operands)
            y = draft.let(draft.one_of(" + ", " - ", " * ", " * ", " / ").join(operands), SUMS)
        elif kind == 2 and len(shape) > 1:
            scale, shift, mean, spread = (draft.weights(shape[1]) for _ in range(4))
            statistics = f"{scale}, {shift}, {mean}, {spread}.abs(), False, 0.1, 0.1, False"
            y = draft.let(f"torch.batch_norm({y}, {statistics})", SUMS)
        elif kind == 3:
            y = draft.let(f"{y} + {Fields(draft, y).same()}", SUMS)
        elif kind == 4:
            y = draft.let(
                y + draft.one_of(".relu()", ".clamp(0.0, 6.0)", ".clamp(-1.0, 1.0)", ".clamp(2, 1)")
            )
        else:
            draft.let(y + draft.one_of(" > 0", " == 0", ".sign()", ".isnan()", ".to(torch.bool)"))


def padded(draft: Draft, x: str, axes: int) -> str:
    if draft.chance(0.75):
        return x
    amounts = [draft.one_of(0, 1, 1, 2) for _ in range(2 * draft.one_of(axes, axes, 1, axes + 1))]
    value = draft.one_of("0.0", "0.0", "1.0", "float('-inf')")
    return draft.let(f"torch.constant_pad_nd({x}, {amounts}, {value})")


def convolution(draft: Draft) -> None:
    axes = draft.one_of(1, 2, 2, 2, 2, 3)
    x = padded(draft, image(draft, axes), axes)
    channels = draft[x].shape[1]
    groups = draft.one_of(1, 1, 1, channels, math.gcd(channels, 2))
    outputs = groups * (draft.one_of(1, 3, 8, 16, 32) if groups == 1 else draft.one_of(1, 1, 2))
    plain = draft.chance(0.5)
    sizes = [3 if plain else draft.one_of(1, 1, 2, 3, 5) for _ in range(axes)]
    stride, dilation = ([1 if plain else draft.one_of(1, 1, 2) for _ in sizes] for _ in range(2))
    padding = [draft.one_of(0, size // 2, size // 2) for size in sizes]
    bias = draft.weights(outputs) if draft.chance(0.6) else None
    if axes < 3 and draft.chance(0.2):
        weights = draft.weights(channels, outputs // groups, *sizes)
        padding = [
            min(amount, (side - 1) // 2) for amount, side in zip(padding, draft[x].shape[2:], strict=True)
        ]
        extra = [draft.rng.randrange(step) for step in stride]
        geometry = f"{stride}, {padding}, {extra}, {groups}, {dilation}"
        call = f"conv_transpose{axes}d({x}, {weights}, {bias}, {geometry})"
    else:
        weights = draft.weights(outputs, channels // groups, *sizes)
        sides = "'same'" if draft.chance(0.1) else padding
        call = f"conv{axes}d({x}, {weights}, {bias}, {stride}, {sides}, {dilation}, {groups})"
    finish_layer(draft, draft.let(f"torch.{call}", SUMS), 1)


def masked_convolution(draft: Draft) -> None:
    """A hole of exact zeros, as in inpainting, or one wild pixel."""
    channels, side = draft.one_of(8, 16, 32), draft.one_of(8, 12, 16)
    data = draft.data([1, channels, side, side], torch.float32, tame=True)
    row, column = draft.rng.randrange(side - 3), draft.rng.randrange(side - 3)
    if draft.chance(0.5):
        data[..., row : row + 5, column : column + 5] = 0
    else:
        data[0, 0, row, column] = draft.one_of(-9999.0, 1e8, math.nan, math.inf)
    weights = draft.weights(channels, channels, 3, 3)
    y = draft.let(f"torch.conv2d({draft.input(data)}, {weights}, None, 1, 1)", SUMS)
    draft.let(y + draft.one_of(" != 0", ".clamp(-3.0, 3.0)", ".isfinite()", ".sign()", ".relu()"))


def linear(draft: Draft) -> None:
    x = floats(draft, draft.one_of(1, 2, 2, 3, 4))
    depth, outputs = draft[x].shape[-1], draft.one_of(1, 2, 5, 16, 33)
    if draft.chance(0.6):
        bias = draft.weights(outputs) if draft.chance(0.6) else None
        y = draft.let(f"{F}.linear({x}, {draft.weights(outputs, depth)}, {bias})", SUMS)
    else:
        y = draft.let(f"{x} @ {draft.weights(*[1] * draft.one_of(0, 0, 1, 3), depth, outputs)}", SUMS)
    finish_layer(draft, y, -1)


def pool(draft: Draft) -> None:
    axes = draft.one_of(1, 2, 2)
    x = padded(draft, image(draft, axes), axes)
    sizes = [draft.one_of(1, 2, 3, side) for side in draft[x].shape[2:]]
    stride, padding = [draft.one_of(1, 2, 3) for _ in sizes], [draft.one_of(0, size // 2) for size in sizes]
    window, ceil = f"{x}, {sizes}, {stride}, {padding}", draft.chance(0.4)
    kind = draft.rng.randrange(4)
    if kind == 0:
        # A window that holds only padding has no position to report.
        dilation = [draft.one_of(1, 1, 2) if side > 1 else 1 for side in draft[x].shape[2:]]
        name = draft.one_of(f"torch.max_pool{axes}d", f"{F}.max_pool{axes}d_with_indices")
        y = draft.let(f"{name}({window}, {dilation}, {ceil})")
    elif kind == 1:
        divisor = f", {draft.one_of(None, None, 3)}" if axes == 2 else ""
        y = draft.let(f"{F}.avg_pool{axes}d({window}, {ceil}, {draft.chance(0.5)}{divisor})", SUMS)
    elif kind == 2:
        y = draft.let(f"{F}.adaptive_avg_pool{axes}d({x}, {stride})", SUMS)
    else:
        y = draft.let(f"{F}.adaptive_max_pool{axes}d_with_indices({x}, {stride})")
    finish_layer(draft, y, 1)


def target_of(draft: Draft, x: str) -> str:
    sides = draft[x].shape[2:]
    if draft.chance(0.3):
        return f"size={[draft.one_of(side, 2 * side, draft.rng.randint(1, 2 * side + 9)) for side in sides]}"
    factors = [draft.one_of(*FACTORS) for _ in sides]
    return f"scale_factor={draft.one_of(factors, factors[0])}, recompute_scale_factor={draft.chance(0.2)}"


def resize(draft: Draft) -> None:
    axes = draft.one_of(1, 2, 2, 2, 3)
    mode = draft.one_of("nearest", "nearest", "nearest-exact", "nearest-exact", "linear", "bicubic")
    nearest = mode.startswith("nearest")
    x = image(draft, axes)
    if nearest and draft.chance(0.6):
        # PyTorch chooses among kernels, with rules of their own, by the sizes and the memory format.
        sides = [draft.rng.randint(1, 9) for _ in range(axes - 1)] + [draft.rng.randint(1, 150)]
        dtype = draft.one_of(torch.float32, torch.float32, torch.float64, torch.uint8)
        x = draft.fresh([1, draft.one_of(1, 4), *sides], dtype)
    if axes > 1 and draft.chance(0.3):
        x = draft.let(f"{x}.contiguous(memory_format=torch.channels_last{'_3d' * (axes == 3)})")
    options = ""
    if not nearest:
        mode = ("linear", "bilinear", "trilinear")[axes - 1] if mode == "linear" else mode
        options = f", align_corners={draft.chance(0.4)}"
        # PyTorch's cubic weights are off by some 1e-6 even near 0, which an outlier would show.
        x = draft.let(f"{x}.nan_to_num(0.0, 1.0, -1.0)" + ".clamp(-3.0, 3.0)" * (mode == "bicubic"))
    arguments = f"{x}, {target_of(draft, x)}, mode='{mode}'{options}"
    y = draft.let(f"{F}.interpolate({arguments})", Rounding.NONE if nearest else FUNCTION)
    # With antialiasing, PyTorch 2.15 repeats the first row of a result that has one column.
    if not nearest and axes == 2 and draft[y].shape[-1] > 1 and draft.chance(0.3):
        draft.let(f"{F}.interpolate({arguments}, antialias=True)", FUNCTION)


def sample(draft: Draft) -> None:
    x = draft.let(f"{image(draft)}.nan_to_num(0.0, 1.0, -1.0)")
    grid = draft.fresh([draft[x].shape[0], *draft.shape(2), 2], tame=True)
    modes = f"{draft.rng.randrange(3)}, {draft.rng.randrange(3)}, {draft.chance(0.5)}"
    draft.let(f"torch.grid_sampler({x}, {draft.let(f'{grid} * 0.5', SUMS)}, {modes})", FUNCTION)


def activation(draft: Draft) -> None:
    x = floats(draft, draft.rng.randint(1, 4))
    outer = stray(draft, x)
    kind = draft.rng.randrange(5)
    if kind == 0:
        gate = draft.let(f"({x} + {nearly(draft, 3.0)}).clamp(0.0, {nearly(draft, 6.0)})", SUMS)
        draft.let(f"{draft.one_of(outer, '1.0')} * {stray(draft, gate)} / {nearly(draft, 6.0)}", SUMS)
    elif kind == 1:
        draft.let(f"({x} * {nearly(draft, 1 / 6)} + {nearly(draft, 0.5)}).clamp(0.0, 1.0) * {outer}", SUMS)
    elif kind == 2:
        draft.let(f"{outer} * {stray(draft, draft.let(f'{x}.sigmoid()', FUNCTION))}", SUMS)
    else:
        cubic = f"{nearly(draft, 0.7978845608)} * ({x} + {nearly(draft, 0.044715)} * {outer} ** 3)"
        inner = f"erf({x} / {nearly(draft, math.sqrt(2))})" if kind == 3 else f"tanh({cubic})"
        gate = draft.let(f"torch.{inner} + {nearly(draft, 1.0)}", FUNCTION)
        draft.let(f"{outer} * {nearly(draft, 0.5)} * {gate}", SUMS)


def statistic(draft: Draft) -> Callable[[str, str], str]:
    """Reductions along the last axis, but for the odd one."""

    def reduced(x: str, name: str) -> str:
        axis = -1 if draft.chance(0.85) else draft.rng.randrange(draft[x].dim())
        rounding = Rounding.NONE if name == "amax" else SUMS
        return stray(draft, draft.let(f"{x}.{name}([{axis}], {draft.chance(0.93)})", rounding), 0.05)

    return reduced


def norm(draft: Draft) -> None:
    x, reduced = floats(draft, draft.rng.randint(1, 4)), statistic(draft)
    if draft.chance(0.6):
        x = draft.let(f"{x} - {reduced(x, 'mean')}", SUMS)
    squares = draft.let(draft.one_of(f"{x} * {x}", f"{x}.pow(2)", f"{x}.square()"), SUMS)
    spread = draft.let(f"{reduced(squares, 'mean')} + {draft.one_of(1e-5, 1e-2, 1.0, 0.0)}", SUMS)
    x = stray(draft, x)
    finish_layer(
        draft, draft.let(draft.one_of(f"{x} / {spread}.sqrt()", f"{spread}.rsqrt() * {x}"), SUMS), -1
    )


def softmax(draft: Draft) -> None:
    x, reduced = floats(draft, draft.rng.randint(1, 4)), statistic(draft)
    if draft.chance(0.3):
        # Down to where float32 still has all its bits.
        draft.let(f"({x} * 15.0).clamp(-40.0, 40.0).softmax(-1).log()", FUNCTION)
        return
    powers = draft.let(f"({x} - {reduced(x, 'amax')}).exp()", FUNCTION)
    draft.let(f"{stray(draft, powers)} / {reduced(powers, 'sum')}", SUMS)


def attention(draft: Draft) -> None:
    batch, stored, group = draft.one_of(1, 1, 2), draft.one_of(1, 2), draft.one_of(1, 2, 2, 3)
    rows, positions, size = draft.one_of(1, 3, 4), draft.one_of(1, 4, 7), draft.one_of(1, 4, 8)
    queries = draft.fresh([batch, stored * group, rows, size], tame=True)
    keys, values = (draft.fresh([batch, stored, positions, size], tame=True) for _ in range(2))
    allowed = draft.data(
        draft.one_of([rows, positions], [1, positions], [batch, 1, rows, positions]), torch.bool
    )
    terms = torch.where(
        allowed, draft.data(allowed.shape, torch.float32, True), draft.one_of(-math.inf, -30.0)
    )
    if draft.chance(0.25):
        mask = draft.one_of(None, draft.input(allowed), draft.input(terms))
        options = f"{mask}, 0.0, {mask is None and draft.chance(0.5)}, scale={draft.one_of(None, 0.3)}"
        call = f"{F}.scaled_dot_product_attention({queries}, {keys}, {values}, {options}, enable_gqa=True)"
        draft.let(call, FUNCTION)
        return
    if stored > 1 or draft.chance(0.5):
        repeat = draft.one_of(*[f".repeat_interleave({group}, 1)"] * 3, f".repeat(1, {group}, 1, 1)")
        keys, values = draft.let(keys + repeat), draft.let(values + repeat)
    scores = draft.let(f"{stray(draft, queries)} @ {stray(draft, keys)}.transpose(-1, -2)", SUMS)
    scores = draft.let(f"{scores} * {size**-0.5} + {draft.one_of(draft.input, draft.constant)(terms)}", SUMS)
    before, after = draft.one_of((1.0, 1.0), (1.0, 1.0), (2.0, 0.5), (0.25, 4.0), (2.0, 1.0), (1.0, 0.5))
    weights = draft.let(
        f"({scores} * {before}).softmax({draft.one_of(-1, -1, -1, -1, -2)}) * {after}", FUNCTION
    )
    draft.let(f"{weights} @ {stray(draft, values)}", SUMS)


def rotary(draft: Draft) -> None:
    length, half = draft.one_of(1, 3, 4), draft.one_of(1, 2, 4)
    x = draft.fresh([1, draft.one_of(1, 2, 4), length, 2 * half], tame=True)
    if draft.chance(0.5):
        cos, sin = (draft.fresh([draft.one_of(length, length, 1), 2 * half], tame=True) for _ in range(2))
        cut = half if draft.chance(0.85) else 1
        first, second = draft.one_of(("-", ""), ("-", ""), ("-", ""), ("", "-"))
        turned = draft.let(f"torch.cat([{first}{x}[..., {cut}:], {second}{x}[..., :{cut}]], -1)")
        draft.let(f"{stray(draft, x)} * {cos} {draft.one_of('+', '+', '+', '-')} {turned} * {sin}", SUMS)
        return
    cos, sin = (draft.fresh([length, half], tame=True) for _ in range(2))
    real, imaginary = (draft.let(f"{x}.unflatten(-1, [-1, 2])[..., {i}]") for i in range(2))
    first = draft.let(f"{real} * {cos} - {imaginary} * {sin}", SUMS)
    second = draft.let(f"{real} * {draft.one_of(sin, sin, sin, cos)} + {imaginary} * {cos}", SUMS)
    draft.let(f"torch.stack([{first}, {second}], {draft.one_of(-1, -1, -1, -2)}).flatten(3)")


def recurrent(draft: Draft) -> None:
    name, gates = draft.one_of(("lstm", 4), ("gru", 3), ("rnn_tanh", 1), ("rnn_relu", 1))
    shape, hidden = [draft.one_of(1, 2, 3) for _ in range(3)], draft.one_of(1, 4)
    layers, directions, batch_first, biased = (
        draft.one_of(1, 2),
        draft.one_of(1, 2),
        *draft.rng.choices((True, False), k=2),
    )
    weights = []
    for index in range(layers * directions):
        depth = shape[2] if index < directions else hidden * directions
        weights += [draft.weights(gates * hidden, depth), draft.weights(gates * hidden, hidden)]
        weights += [draft.weights(gates * hidden) for _ in range(2 * biased)]
    states = [layers * directions, shape[0 if batch_first else 1], hidden]
    state = draft.fresh(states, tame=True)
    if name == "lstm":
        state = f"[{state}, {draft.fresh(states, tame=True)}]"
    options = f"{biased}, {layers}, 0.0, False, {directions == 2}, {batch_first}"
    draft.let(
        f"torch.{name}({draft.fresh(shape, tame=True)}, {state}, [{', '.join(weights)}], {options})", FUNCTION
    )


def reduce_one(draft: Draft) -> None:
    """A reduction along an axis of size 1, whose result may look like its operand."""
    x = draft.existing(lambda x: x.dim() < 5) if draft.chance(0.5) else None
    x = x or draft.fresh(draft.shape(2), draft.one_of(torch.int64, torch.float32, torch.uint8, torch.bool))
    axis = draft.rng.randint(0, draft[x].dim())
    name = draft.one_of("argmax", "argmin", "sum", "prod", "amax", "any", "all", "max")
    draft.let(f"{x}.unsqueeze({axis}).{name}({axis}, {draft.chance(0.7)})")


def codes(draft: Draft) -> None:
    """Eager quantization. Scales are powers of two and inputs lie on codes, so that no rounding is close."""
    scale, zero_point = draft.one_of(0.25, 0.5), draft.one_of(0, 100, 128)
    shape = [1, draft.one_of(1, 3, 4, 16), draft.one_of(1, 4, 7), draft.one_of(2, 5, 9, 70)]
    x = draft.input((draft.data(shape, torch.float32, tame=True) * 8).round() * scale)
    q = draft.let(f"torch.quantize_per_tensor({x}, {scale}, {zero_point}, torch.quint8)")
    for _ in range(draft.rng.randint(1, 3)):
        kind = draft.rng.randrange(6)
        if kind == 0:
            q = draft.let(draft.one_of(f"{q}.relu()", f"torch.max_pool2d({q}, 2, 1, 1)", f"{q}[:, :, :, 1:]"))
        # PyTorch 2.15 mixes up the channels when it resizes a quantized image of one pixel.
        elif kind == 1 and math.prod(draft[q].shape[2:]) > 1:
            mode = draft.one_of("nearest", "nearest-exact")
            q = draft.let(f"{F}.interpolate({q}, {target_of(draft, q)}, mode='{mode}')")
        elif kind == 2:
            q = draft.let(f"torch.ops.quantized.{draft.one_of('add', 'add_relu')}({q}, {q}, {scale}, 120)")
        elif kind == 3:
            q = draft.let(f"torch.ops.quantized.cat([{q}, {q}], {draft.rng.randrange(4)}, {scale}, 90)")
        else:
            q = draft.let(f"{draft.layer(whole_number_layer(draft, draft[q].shape[1], scale))}({q})")
    y = draft.let(q + draft.one_of(".dequantize()", ".dequantize()", ".int_repr()"))
    if draft.chance(0.5):
        apply(draft, MOVES, Rounding.NONE, y)


def whole_number_layer(draft: Draft, channels: int, scale: float) -> torch.nn.Module:
    groups, size = draft.one_of(1, channels), draft.one_of(1, 3)
    layer = quantized.Conv2d(channels, groups * draft.one_of(1, 2), size, 1, size // 2, groups=groups)
    weights = torch.from_numpy(draft.numbers.integers(-1, 2, layer.weight().shape)).float()
    layer.set_weight_bias(torch.quantize_per_tensor(weights, 1.0, 0, torch.qint8), None)
    layer.scale, layer.zero_point = scale, draft.one_of(0, 128)
    return layer


PATTERNS = (
    *(convolution, convolution, convolution, masked_convolution, linear, linear, pool, pool, resize, resize),
    *(sample, activation, norm, softmax, attention, attention, rotary, recurrent, reduce_one, codes),
)
