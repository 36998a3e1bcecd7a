"""Small modules that between them call the operators and use the language that sprat supports."""

import math
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.ao import quantization
from torch.ao.nn.quantized import FloatFunctional
from torch.nn import functional as F


def with_statistics(module):
    """Norms start as the identity, which would hide a mistake."""
    for layer in module.modules():
        if "Norm" in type(layer).__name__:
            for tensor in [*layer.parameters(), *layer.buffers()]:
                if tensor.is_floating_point():
                    tensor.data.uniform_(0.5, 1.5)
    return module.eval()


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv = nn.Conv2d(4, 4, 3, padding=1, bias=False)
        self.bn = nn.BatchNorm2d(4)
        self.relu = nn.ReLU(inplace=True)

    def forward(self, x):
        out = self.relu(self.bn(self.conv(x)))
        out += x
        return self.relu(out)


class Classifier(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem = nn.Sequential(nn.Conv2d(3, 4, 3, 2), nn.ReLU6(inplace=True), nn.MaxPool2d(3, 2, 1))
        self.blocks = nn.Sequential(Block(), Block())
        self.head = nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Dropout(), nn.Linear(4, 5))

    def forward(self, x):
        return self.head(self.blocks(self.stem(x)))


class Layers(nn.Module):
    def __init__(self):
        super().__init__()
        self.images = nn.ModuleList(
            [
                nn.Conv2d(4, 2, (2, 4), padding="same", dilation=(1, 2)).to(
                    memory_format=torch.channels_last
                ),
                nn.Conv2d(4, 4, 3, padding=1, groups=2, padding_mode="circular"),
                nn.ConvTranspose2d(4, 2, 3, 2, 1, 1, groups=2),
                nn.GroupNorm(2, 4),
                nn.InstanceNorm2d(4, affine=True),
                nn.InstanceNorm2d(4, track_running_stats=True),
                nn.BatchNorm2d(4, track_running_stats=False),
                nn.LayerNorm([5, 6]),
                nn.RMSNorm(6),
                nn.PReLU(4),
                nn.AvgPool2d(3, 2, 1, ceil_mode=True, count_include_pad=False),
                nn.AdaptiveAvgPool2d((3, 4)),
                nn.AdaptiveMaxPool2d((2, 4)),
                nn.Upsample(scale_factor=1.7),
                nn.Upsample((7, 4), mode="nearest-exact"),
                nn.Upsample(scale_factor=1.5, mode="bilinear"),
                nn.Upsample((7, 9), mode="bilinear", align_corners=True),
                nn.Upsample((7, 9), mode="bicubic"),
                nn.Upsample((3, 9), mode="bicubic", align_corners=True),
                nn.Upsample((3, 4), mode="area"),
                nn.PixelShuffle(2),
                nn.ChannelShuffle(2),
                nn.ReflectionPad2d((1, 2, 0, 1)),
                nn.ReplicationPad2d(1),
                nn.ConstantPad2d((1, -1, 2, 0), 0.5),
            ]
        )
        self.sequences = nn.ModuleList(
            [
                nn.Conv1d(4, 3, 3, 2, 1),
                nn.ConvTranspose1d(4, 3, 3, 2),
                nn.MaxPool1d(3, 2, 1),
                nn.AvgPool1d(2),
                nn.AdaptiveAvgPool1d(4),
                nn.AdaptiveMaxPool1d(1),
                nn.Upsample(scale_factor=2.0),
                nn.Upsample(11, mode="linear"),
            ]
        )
        self.volume = nn.Conv3d(1, 2, 2)

    def forward(self, x):
        results = [self.volume(x.unsqueeze(1)), F.max_pool2d_with_indices(x, [2, 2])[1]]
        results.append(F.interpolate(x, [3, 4], mode="bilinear", antialias=True))
        results.append(F.interpolate(x, scale_factor=0.7, mode="bicubic", antialias=True))
        results.append(F.grid_sample(x, x[..., :2], align_corners=False))
        results.append(F.pixel_unshuffle(x[:, :, 1:], 2))
        results.append(torch._weight_norm(x, x[:, :1, :1, :1], 0))
        for layer in self.images:
            results.append(layer(x))
        for layer in self.sequences:
            results.append(layer(x[:, :, 0]))
        return results


class Arithmetic(nn.Module):
    def forward(self, x, y):
        unit, positive, whole = x.sigmoid(), x.abs() + 1, (x * 9).long()
        a, b = x > 0, y <= 0.3
        # fmt: off
        return [
            unit.acos(), positive.acosh(), unit.asin(), x.asinh(), x.atan(), x.atan2(y), unit.atanh(),
            x.ceil(), x.cos(), x.cosh(), x.erf(), x.exp(), x.expm1(), x.floor(), positive.log(),
            positive.log10(), unit.log1p(), positive.log2(), unit.logit(), -x, x.reciprocal(), x.round(),
            positive.rsqrt(), x.sign(), x.sin(), x.sinh(), positive.sqrt(), unit.tan(), x.tanh(), x.trunc(),
            x.square(), x.add(y, alpha=2), x.sub(y, alpha=3), 1 - x, x * 2, x / y,
            torch.div(x, y, rounding_mode="trunc"), whole // 4, whole % 4, whole.fmod(4), x**3, 2**x,
            x.maximum(y), x.minimum(y), x.max(y), x.min(y), a & b, a | b, a ^ b, ~a, a.logical_and(b),
            a.logical_or(b), a.logical_xor(b), a.logical_not(), x == y, x != y, x < y, x >= y,
            torch.where(a, x, y), x.masked_fill(b, 7.0), x.clamp(-0.5, 0.2), x.clamp(max=0.1),
            x.clamp_min(0.1), x.clamp_max(0.1), x.log().isnan(), (x / 0).isinf(), x.log().isfinite(),
            x.log().nan_to_num(2.0), (x / 0).nan_to_num(0.0, 3.0, -4.0), x.addcmul(y, y, value=2),
            x.addcdiv(y, positive), x.lerp(y, 0.3), F.elu(x), F.selu(x), F.celu(x, 2.0), F.gelu(x),
            F.gelu(x, approximate="tanh"), F.glu(x), F.silu(x), F.hardswish(x * 3), F.hardsigmoid(x * 3),
            F.hardtanh(x), F.leaky_relu(x), F.mish(x), F.softplus(x, 2.0, 1.0), F.logsigmoid(x),
            F.threshold(x, 0.1, 5.0), F.relu6(x * 9), x.softmax(1), x.log_softmax(-1), x.sum(),
            x.sum([0, 2], True), x.mean(), x.mean(1), x.prod(2), x.max(), x.min(1)[1], x.max(2)[0],
            x.amax([1]), x.amin([0, 1]), x.argmax(), x.argmin(1), a.any(1), a.all(2), x.cumsum(1), x.var(),
            x.std(False), x.var([1], correction=2, keepdim=True), x.std([2], False), torch.var_mean(x, 1)[1],
            x.norm(2, 1), torch.linalg.vector_norm(x, 3.0, [2]), F.normalize(x, 1.0), x.logsumexp([1]),
            x.topk(2)[1], x.sort(1, True)[0], x.argsort(), x @ y.mT, x[0, 0] @ y[0].t(), x[0].mv(y[0, 0]),
            x[0, 0].dot(y[0, 0]), x[0].mm(y[0].T), x.bmm(y.mT), x[0, 0].outer(y[1, 1]),
            torch.addmm(x[0, :, 0], x[0], y[0].t(), beta=2, alpha=3), x[..., :3].baddbmm(x, y.mT, alpha=2),
            torch.einsum("bij,bkj->bik", x, y), torch.einsum("...j,kj", x, y[0]), torch.einsum("abc->ca", x),
            torch.einsum("bi,bij,bkj->k", x[..., 0], x, y),
        ]
        # fmt: on


class Shapes(nn.Module):
    def forward(self, x, index):
        n, rows, columns = x.shape
        grid = torch.meshgrid([torch.arange(rows), torch.arange(1, columns, 2)], indexing="xy")
        spread = index.expand(n, rows, 2)
        # fmt: off
        return [
            x.view(n, -1), x.reshape(rows * columns, n), x.flatten(1), x.unflatten(2, [2, -1]),
            x[:1].squeeze(), x[:1, :1].squeeze(1), x.permute(2, 0, 1), x.transpose(0, 1).contiguous(),
            x.movedim(0, 2), x[:, :1].expand_as(x), x.flatten().view_as(x), x.mT.reshape_as(x),
            x[:, ::2, -3:], x.narrow(2, 1, 2), x.split(3, 2)[1], x.split([1, 2], 1)[1], x.chunk(2, 1)[1],
            x.unbind(1)[2], x.unfold(2, 2, 1), x.diagonal(0, 1, 2), torch.cat([x, x + 1], 1),
            torch.stack([x, x], -1), x.repeat(1, 2, 1), x.tile([2]), x.repeat_interleave(2, 1),
            x.repeat_interleave(index + 1, 0), x.roll(1, 2), x.flip([1]), x.tril(), x.triu(1), x[:, index],
            x.index_select(2, index), x.gather(2, spread), x.scatter(2, spread, 5.0),
            x.scatter_add(2, spread, x), x[x > 0], (x > 1).nonzero(), x.masked_select(x < 0),
            x.to(torch.int32), x.double(), index.type_as(x), index.to(x), index.to("cpu", torch.float32),
            torch.zeros_like(x), torch.ones_like(x, dtype=torch.int64), torch.full_like(x, 3),
            x.new_zeros([2]), index.new_ones([2]), x.new_full([n], 2.5), torch.zeros(n, 2),
            torch.ones(n, dtype=torch.int64), torch.full([n], 2), grid[0], grid[1],
            torch.linspace(0, 1, columns), torch.eye(rows), F.one_hot(index, 3),
            torch.tensor([[1.0, 2.0]]) * n, x.detach().clone(),
        ]
        # fmt: on


class InPlace(nn.Module):
    """Writes reach every tensor that shares the memory, and no other."""

    def forward(self, x):
        y = x * 1
        row, flat, copied = y[0], y.view(-1), y.transpose(0, 1).contiguous()
        y[:, 1:3] += 1
        y[1, :, ::2] = 7.0
        y.transpose(1, 2)[0].mul_(torch.arange(3))
        y.chunk(2, 2)[1].sigmoid_()
        flat[:2].zero_()
        row[2].copy_(x[1, 0])
        y[y < -1] = 9.0
        copied.masked_fill_(copied > 0, 2.0)
        return y, row, flat, copied, x


class Sequences(nn.Module):
    def __init__(self):
        super().__init__()
        self.embedding = nn.Embedding(11, 8)
        self.encoder = nn.TransformerEncoderLayer(8, 2, 12, batch_first=True)
        self.pre_norm = nn.TransformerEncoderLayer(8, 2, 12, 0.0, "gelu", batch_first=True, norm_first=True)
        self.attention = nn.MultiheadAttention(8, 4, batch_first=True)
        self.lstm = nn.LSTM(8, 4, 2, batch_first=True, bidirectional=True, proj_size=3)
        self.gru = nn.GRU(8, 3, bias=False)
        self.rnn = nn.RNN(8, 3, nonlinearity="relu")
        self.cell = nn.LSTMCell(8, 3)

    def forward(self, ids, mask):
        x = self.encoder(self.embedding(ids), src_key_padding_mask=mask == 0)
        x = self.pre_norm(x)
        attended, weights = self.attention(x, x, x)
        assert weights is not None
        heads = x.unflatten(2, [4, 2]).transpose(1, 2)
        shared = heads[:, :2]
        causal = F.scaled_dot_product_attention(heads, shared, shared, is_causal=True, enable_gqa=True)
        output, (last, memory) = self.lstm(x)
        others = self.gru(x)[0], self.rnn(x)[1], self.cell(x[0])[1]
        return attended, weights, causal, output, last, memory, others


class Pair(NamedTuple):
    total: Tensor
    sizes: int


class Language(nn.Module):
    """Loops, containers, and branches on constants, shapes, numbers and data."""

    def __init__(self):
        super().__init__()
        self.gains = {"low": 0.5, "high": 2.0}
        self.steps = [1, 2, 3]

    def forward(self, x, times: int, scale: float, extra: Tensor | None = None):
        if x.dim() != 2:
            raise ValueError(f"expected a matrix, got {x.dim()} dimensions")
        if extra is not None:
            x = x + extra
        with torch.no_grad():
            rows = [row * self.steps[i % len(self.steps)] for i, row in enumerate(x.unbind(0))]
        rows.insert(0, rows.pop())
        total = torch.zeros_like(x[0])
        for row in rows[::-1][:2] + [x[0]] * 2:
            total += row
        size = x.size(1)
        while size > 1:
            size = size // 2
            if size == 3:
                continue
            total = total * math.sqrt(size) + max(size, 2) ** 2
        for _ in range(1, times, 2):
            total = total.tanh() * scale
        gain = self.gains["high" if bool(x.sum() > 0) else "low"]
        pair = Pair(total * gain, sum(x.shape) + math.floor(x.size(1) / 4))
        return {"total": pair.total, "sizes": torch.tensor(pair.sizes), "peak": x * float(x.max())}

    @torch.jit.export
    def halve(self, x):
        return x / 2


class Net(nn.Module):
    def __init__(self, function, *layers):
        super().__init__()
        self.function, self.layers = function, nn.ModuleList(layers)

    def forward(self, x):
        return self.function(self.layers, x)


def quantized(module, sample, engine):
    torch.backends.quantized.engine = engine
    model = nn.Sequential(quantization.QuantStub(), module).eval()
    model.qconfig = quantization.get_default_qconfig(engine)
    for layer in model.modules():
        if isinstance(layer, nn.ConvTranspose2d):
            layer.qconfig = quantization.default_qconfig
    observed = quantization.prepare(model)
    observed(sample)
    return quantization.convert(observed)


def fused(*layers):
    return quantization.fuse_modules(with_statistics(nn.Sequential(*layers)), list("012"[: len(layers)]))


class QuantizedLayers(nn.Module):
    """Each output is one operator on the quantized input, so it must be within one step."""

    def __init__(self):
        super().__init__()
        self.images = nn.ModuleList(
            [
                nn.Conv2d(4, 5, 2),
                fused(nn.Conv2d(4, 4, 3, 2, 1, groups=4), nn.BatchNorm2d(4), nn.ReLU()),
                nn.ConvTranspose2d(4, 3, 3, 2, 1),
                nn.Linear(6, 7),
                fused(nn.Linear(6, 7), nn.ReLU()),
                nn.ReLU(),
                nn.ReLU6(),
                nn.Sigmoid(),
                nn.Tanh(),
                nn.Hardsigmoid(),
                nn.Hardswish(),
                nn.LeakyReLU(0.2),
                nn.ELU(),
                nn.BatchNorm2d(4),
                nn.LayerNorm(6),
                nn.GroupNorm(2, 4),
                nn.InstanceNorm2d(4, affine=True),
                nn.MaxPool2d(2, 1),
                nn.AvgPool2d(2, 1),
                nn.AdaptiveAvgPool2d(1),
                nn.Upsample([12, 12]),
            ]
        )
        self.sequence = nn.Conv1d(4, 3, 3, 2, 1)
        self.add, self.add_relu, self.mul, self.cat, self.numbers = (FloatFunctional() for _ in range(5))
        self.dequantize = quantization.DeQuantStub()

    def forward(self, x):
        turned = x.transpose(2, 3)
        results = [self.add.add(x, turned), self.add_relu.add_relu(x, turned), self.mul.mul(x, turned)]
        results += [self.cat.cat([x, x.relu()], 1), x.reshape(1, 4, 1, -1), x[:, 1:2], x.mean([2, 3])]
        results += [self.numbers.add_scalar(x, 9.0), self.numbers.mul_scalar(x, -0.5)]
        results.append(self.sequence(x.flatten(2)))
        for layer in self.images:
            results.append(layer(x))
        return [self.dequantize(result) for result in results]


class Integers(nn.Module):
    """Numbers that the tensor's dtype cannot hold, or that a double cannot, and the types of results."""

    def forward(self, pixels, large, x):
        small, mask, big = pixels.to(torch.int8), pixels > 5, 9007199254740993
        return (
            pixels.clamp(-1, 300),
            small.clamp(-200, 3),
            small.clamp_max(200),
            F.hardtanh(pixels, -1.0, 7.0),
            pixels == -1,
            pixels + 300,
            large.clamp(-big, big),
            large == big,
            torch.threshold(large, big, big + 2),
            torch.constant_pad_nd(large, [1, 0], big),
            torch.where(mask, large, big),
            torch.addcmul(large, small, pixels, value=big),
            torch.addmm(large[None], large[None, :1], large[None], beta=big, alpha=3),
            torch.arange(big, big + 5, 2),
            torch.arange(0.5, 3.7, 1.5, dtype=torch.int32),
            torch.linspace(-2.5, 10.7, 6, dtype=torch.int64),
            large >> 3,
            pixels.any(),
            pixels.all(0),
            mask.square(),
            torch.logsumexp(pixels, 0),
            torch.addcdiv(x, pixels, x),
            x.sign(),
            torch.lerp(x * 1e9, x, 1.0),
        )


class Nearest(nn.Module):
    """Factors that are not the ratio of the sizes, for each of PyTorch's kernels."""

    def forward(self, x):
        last = x.contiguous(memory_format=torch.channels_last)
        turned = x.permute(0, 2, 3, 1).contiguous().permute(0, 3, 1, 2).relu()
        codes = torch.quantize_per_tensor(x[:, :1], 4.0, 0, torch.quint8)
        results: list[Tensor] = []
        for mode in ["nearest", "nearest-exact"]:
            for factor in [1.01, 2.01, 0.7]:
                for y in [x, last, turned, x[..., :30], x[:, 0], x[:, None].double(), codes]:
                    resized = F.interpolate(y, scale_factor=factor, mode=mode)
                    results.append(
                        (resized.dequantize() if resized.is_quantized else resized.float()).flatten()
                    )
            results.append(
                F.interpolate(x, scale_factor=1.3, mode=mode, recompute_scale_factor=True).flatten()
            )
        return torch.cat(results)


class Corners(nn.Module):
    """Half precision, long axes, NaN, empty tensors and views that overlap. x is one long row."""

    def forward(self, x):
        holes = x[..., :12].reshape(1, 1, 3, 4).log()
        windows, repeated = x.flatten()[:9].clone(), x.flatten()[:3].clone()
        windows.unfold(0, 5, 2)[:, 0].fill_(20)
        repeated.expand(2, 3)[0].neg_()
        return (
            windows,
            repeated,
            (x * 1000).half().std(),
            (x[..., :2] / 64).half() * torch.tensor([70000, 3]),
            F.normalize(torch.zeros_like(x[..., :2]).half(), dim=-1),
            F.interpolate(x, [1, 701], mode="bicubic")[..., -40:],
            F.interpolate(x, [1, 2003], mode="bicubic", antialias=True)[..., -40:],
            F.interpolate(x[..., :12].reshape(1, 1, 2, 2, 3), scale_factor=1.7, mode="trilinear"),
            F.adaptive_max_pool2d_with_indices(holes, [2, 3])[1],
            F.max_pool1d_with_indices(x[0, ..., :9], 2)[1],
            x[..., :0].logsumexp(-1),
        )
