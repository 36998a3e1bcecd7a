"""Full-size TorchScript files from the current PyTorch."""

import numpy as np
import pytest
import torch
import torchvision
import transformers
from torch.ao import quantization
from torch.utils._pytree import tree_leaves

from tests.command import report
from tools.photos import photo_batch
from tools.published import packaged_models
from tools.zoo import Network, build, settle_batch_norms

pytestmark = pytest.mark.filterwarnings("ignore")


def check(script, inputs, folder):
    model, case = folder / "model.pt", folder / "case.npz"
    script.save(model)
    with torch.no_grad():
        outputs = tree_leaves(script(*inputs))
    arrays = {f"input{i}": value.numpy() for i, value in enumerate(inputs)}
    np.savez(case, **arrays, **{f"output{i}": value.numpy() for i, value in enumerate(outputs)})
    report("run", model, "-i", case, "--expect", case)
    return str(report("profile", model, "-i", case, "--runs", 1, "--warmup", 0)["steps"])


def photo(size):
    return torch.from_numpy(photo_batch(size, 1))


@pytest.mark.parametrize("name", ["resnet18", "resnet50"])
def test_traced_resnets(name, tmp_path):
    script = torch.jit.trace(build(Network(name))[0], photo(224), check_trace=False)
    assert "layer3.1.conv2" in check(script, [photo(224)], tmp_path)


@pytest.fixture
def qnnpack():
    """The engine belongs to the process, so it is put back whatever a test makes of it."""
    before = torch.backends.quantized.engine
    torch.backends.quantized.engine = "qnnpack"
    yield
    torch.backends.quantized.engine = before


@pytest.fixture
def quantized_mobilenet(qnnpack):
    torch.manual_seed(0)
    model, batch = torchvision.models.quantization.mobilenet_v2(), torch.from_numpy(photo_batch(224, 4))
    settle_batch_norms(model, batch)
    model.fuse_model()
    model.qconfig = quantization.default_qconfig
    quantization.prepare(model, inplace=True)(batch)
    return quantization.convert(model, inplace=True)


class OneLayer(torch.nn.Module):
    def __init__(self, layer, codes):
        super().__init__()
        self.layer, self.scale, self.zero_point = layer, codes.q_scale(), codes.q_zero_point()

    def forward(self, x):
        return self.layer(
            torch.quantize_per_tensor(x, self.scale, self.zero_point, torch.quint8)
        ).dequantize()


def test_each_layer_of_a_quantized_mobilenet_is_within_one_step(quantized_mobilenet, tmp_path):
    inputs = {}
    hooks = [
        layer.register_forward_pre_hook(lambda layer, given: inputs.update({layer: given[0]}))
        for layer in quantized_mobilenet.modules()
        if isinstance(layer, torch.ao.nn.quantized.Conv2d | torch.ao.nn.quantized.Linear)
    ]
    quantized_mobilenet(photo(224))
    for hook in hooks:
        hook.remove()
    assert len(inputs) == 53
    for layer, codes in inputs.items():
        x = codes.dequantize()
        check(torch.jit.trace(OneLayer(layer, codes), x, check_trace=False), [x], tmp_path)


# Random weights amplify one code that rounds the other way, so the whole is held to PyTorch's own spread.
@pytest.mark.parametrize("way", ["traced", "scripted"])
def test_a_quantized_mobilenet_is_as_near_qnnpack_as_fbgemm_is(way, quantized_mobilenet, tmp_path):
    x, model, pixels = photo(224), tmp_path / "model.pt", tmp_path / "x.npy"
    if way == "scripted":
        torch.jit.script(quantized_mobilenet).save(model)
    else:
        torch.jit.trace(quantized_mobilenet, x, check_trace=False).save(model)
    np.save(pixels, x.numpy())
    qnnpack = quantized_mobilenet(x).numpy()
    torch.backends.quantized.engine = "fbgemm"
    fbgemm = torch.jit.load(model)(x).numpy()

    def steps(scores):
        return np.rint(np.abs(scores - qnnpack).max() / quantized_mobilenet.classifier[1].scale)

    report("run", model, "-i", pixels, "-o", tmp_path / "out")
    assert steps(np.load(tmp_path / "out" / "output0.npy")) <= max(1, steps(fbgemm))
    assert "features.17.conv.2" in str(report("profile", model, "-i", pixels, "--runs", 1)["steps"])
    assert report("inspect", model, "--shape", "1x3x224x224")["precision"] == "int8"


FAMILIES = {
    "mobilenet_v3_small": torchvision.models.mobilenet_v3_small,
    "shufflenet": torchvision.models.shufflenet_v2_x0_5,
    "squeezenet": torchvision.models.squeezenet1_1,
    "densenet": lambda: torchvision.models.DenseNet(8, (2, 2), 16),
    "convnext": lambda: torchvision.models.ConvNeXt([torchvision.models.convnext.CNBlockConfig(16, None, 2)]),
    "vit": lambda: torchvision.models.VisionTransformer(64, 16, 2, 2, 16, 32),
    "swin": lambda: torchvision.models.SwinTransformer([4, 4], 16, [2, 2], [2, 2], [7, 7]),
    "lraspp": lambda: torchvision.models.segmentation.lraspp_mobilenet_v3_large(weights_backbone=None),
}


@pytest.mark.parametrize("name", FAMILIES)
@pytest.mark.parametrize("way", ["traced", "scripted"])
def test_families(name, way, tmp_path):
    torch.manual_seed(0)
    model = FAMILIES[name]()
    settle_batch_norms(model, torch.from_numpy(photo_batch(64, 4)))
    if name == "vit":
        torch.nn.init.normal_(model.heads.head.weight)
    if way == "scripted":
        script = torch.jit.script(model)
    else:
        script = torch.jit.trace(model, photo(64), strict=False, check_trace=False)
    check(script, [photo(64)], tmp_path)


def test_traced_bert_at_another_length(tmp_path):
    class Encoder(torch.nn.Module):
        def __init__(self):
            super().__init__()
            sizes = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2}
            config = transformers.BertConfig(vocab_size=100, intermediate_size=32, **sizes)
            self.bert = transformers.BertModel(config).eval()

        def forward(self, ids, mask):
            return self.bert(ids, attention_mask=mask, return_dict=False)

    def inputs(length):
        return torch.randint(100, (1, length)), (torch.arange(length) < length - 2).long()[None]

    check(torch.jit.trace(Encoder(), inputs(9), check_trace=False), inputs(14), tmp_path)


@pytest.mark.parametrize("name", ["ssdlite320_mobilenet_v3_large", "fasterrcnn_mobilenet_v3_large_320_fpn"])
@torch.no_grad()
def test_a_scripted_detector_on_two_images(name, tmp_path):
    sprat = pytest.importorskip("sprat")
    torch.manual_seed(0)
    classes = 70 if name.startswith("ssd") else 5  # So many make its loop over them a sub-program.
    detector = getattr(torchvision.models.detection, name)(weights_backbone=None, num_classes=classes).eval()
    # With the initial statistics all scores would be the same, and their order a matter of rounding.
    for norm in detector.modules():
        if isinstance(norm, torch.nn.BatchNorm2d):
            norm.train().momentum = 1.0
    detector([torch.rand(3, 240, 300) for _ in range(3)])
    for path, weights in detector.named_parameters():
        if "cls_" in path or "classification_head" in path:
            weights *= 3
    script = torch.jit.script(detector.eval())
    script.save(tmp_path / "model.pt")
    model = sprat.load(tmp_path / "model.pt", list_length=2, threads=1)
    for images in ([torch.rand(3, 240, 300), torch.rand(3, 200, 160)] for _ in range(2)):
        names = [output.name for output in model.outputs]
        found = dict(zip(names, model.run([image.numpy() for image in images]), strict=True))
        for ending, wanted in zip(("", ".1"), script(images)[1], strict=True):
            assert len(wanted["scores"]) > 5
            np.testing.assert_allclose(found["scores" + ending][:20], wanted["scores"][:20], atol=1e-3)
            # Near ties may come in either order.
            for box, label in zip(wanted["boxes"][:5].numpy(), wanted["labels"].numpy(), strict=False):
                is_near = np.abs(found["boxes" + ending] - box).max(1) < 0.02
                assert label in found["labels" + ending][is_near]


@torch.no_grad()
def test_silero_vad_keeps_its_state_from_chunk_to_chunk():
    sprat = pytest.importorskip("sprat")
    path = packaged_models("silero-vad") / "silero_vad.jit"
    if not path.exists():
        pytest.skip(f"delete {path.parent}, which an older checkout has filled")
    script, model = torch.jit.load(path), sprat.load(path, threads=1)
    time = torch.arange(20_000)
    sound = torch.sin(time * 0.06 * (1 + 0.3 * torch.sin(time / 900))) * torch.sin(time / 700) * 0.4
    for rate, batch, length in ((16000, 1, 512), (8000, 1, 256), (16000, 2, 512), (32000, 1, 1024)):
        for chunk in sound[: 8 * batch * length].reshape(8, batch, length):
            np.testing.assert_allclose(
                model.run([chunk.numpy(), np.int64(rate)])[0], script(chunk, rate), 0, 1e-5
            )
    [whole] = model.run([sound[None].numpy(), np.int64(16000)], method="audio_forward")
    np.testing.assert_allclose(whole, script.audio_forward(sound[None], 16000), 0, 1e-5)
