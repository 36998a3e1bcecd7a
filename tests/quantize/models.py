"""Small float networks, written as TorchScript so that the tests need no exporter."""

import pickle
import zipfile

import numpy as np


def pickled(value):
    if isinstance(value, tuple):
        return b"(" + b"".join(map(pickled, value)) + b"t"
    return value if isinstance(value, bytes) else pickle.dumps(value, 2)[2:-1]


def write_model(path, lines, arrays, inputs=("x",)):
    """`lines` compute from the inputs, and name the arrays c0, c1 and so on."""
    tensors = []
    with zipfile.ZipFile(path, "w") as file:
        for key, array in enumerate(np.ascontiguousarray(each, np.float32) for each in arrays):
            file.writestr(f"m/constants/{key}", array.tobytes())
            storage = pickled(("storage", b"ctorch\nFloatStorage\n", str(key), "cpu", array.size)) + b"Q"
            strides = tuple(stride // 4 for stride in array.strides)
            tensors.append(
                b"ctorch._utils\n_rebuild_tensor_v2\n" + pickled((storage, 0, array.shape, strides)) + b"R"
            )
        lines = [f"c{i} = CONSTANTS.c{i}" for i in range(len(arrays))] + lines
        parameters = ", ".join(f"{name}: Tensor" for name in inputs)
        head = f"class M(Module):\n  def forward(self: __torch__.M, {parameters}) -> Tensor:\n"
        file.writestr("m/code/__torch__.py", head + "".join(f"    {line}\n" for line in lines))
        file.writestr("m/constants.pkl", pickled(tuple(tensors)) + b".")
        file.writestr("m/data.pkl", b"c__torch__\nM\n)\x81}b.")
        file.writestr("m/version", "10")
    return path


def weights(random, *shape):
    return random.normal(size=shape) * np.sqrt(2 / np.prod(shape[1:]))


def separable(path, spread=1.0, activation="relu"):
    """The same function whatever the spread, which the next layer undoes. With "gelu" nothing can."""
    random = np.random.default_rng(1)
    gains = np.geomspace(1, spread, 16)[:, None, None, None]
    arrays = [weights(random, 16, 3, 3, 3), weights(random, 16, 1, 3, 3) * gains]
    arrays += [weights(random, 24, 16, 1, 1) / gains.reshape(1, -1, 1, 1), weights(random, 8, 24, 3, 3)]
    lines = [
        "x = torch.relu(torch.conv2d(x, c0))",
        f"x = torch.{activation}(torch.conv2d(x, c1, None, 1, 1, 1, 16))",
        "x = torch.relu(torch.conv2d(x, c2))",
        "return torch.conv2d(x, c3)",
    ]
    return write_model(path, lines, arrays)


def perceptron(path, ending="return y"):
    random = np.random.default_rng(2)
    arrays = [
        weights(random, 64, 48),
        random.normal(size=64),
        weights(random, 64, 64),
        weights(random, 10, 64),
    ]
    arrays.append(weights(random, 4, 64) * 300)
    lines = [
        "x = torch.relu(torch.linear(x, c0, c1))",
        "x = torch.relu(torch.linear(x, c2))",
        "y = torch.linear(x, c3)",
    ]
    return write_model(path, [*lines, ending], arrays)


def decibels(exact, rounded):
    return 10 * np.log10(np.sum(exact**2) / np.sum((exact - rounded) ** 2))


def smooth_images(count, seed=0, side=12):
    """Neighbouring pixels are alike, as in a photo."""
    noise = np.random.default_rng(seed).normal(size=(count, 3, side + 2, side + 2))
    return (sum(noise[..., i : i + side, j : j + side] for i in range(3) for j in range(3)) / 3).astype(
        np.float32
    )
