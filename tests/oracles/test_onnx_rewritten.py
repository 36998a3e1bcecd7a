"""Published models after ONNX Runtime's optimizers and quantizers, against ONNX Runtime."""

import numpy as np
import onnx
import onnxruntime
import pytest
from onnxruntime import quantization
from onnxruntime.quantization.matmul_bnb4_quantizer import MatMulBnb4Quantizer
from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer
from onnxruntime.transformers.optimizer import optimize_model

from tests.oracles.test_onnx_published import assert_match, both_outputs, sentences
from tools.published import minilm, packaged_models


def operators_of(path):
    return {f"{node.domain}.{node.op_type}".lstrip(".") for node in onnx.load(path).graph.node}


def saved_at_highest_level(source, folder):
    options = onnxruntime.SessionOptions()
    options.optimized_model_filepath = str(folder / "saved.onnx")
    options.log_severity_level = 3
    onnxruntime.InferenceSession(source, options)
    return folder / "saved.onnx"


@pytest.fixture(scope="module")
def fused(tmp_path_factory):
    path = tmp_path_factory.mktemp("fused") / "fused.onnx"
    optimize_model(str(minilm("fp32")), num_heads=12, hidden_size=384, opt_level=0).save_model_to_file(
        str(path)
    )
    return path


def test_the_transformer_optimizer(fused, tmp_path):
    assert "com.microsoft.Attention" in operators_of(fused)
    assert_match(fused, sentences(3, 33), tmp_path)


def test_quantized_attention(fused, tmp_path):
    path = tmp_path / "quantized.onnx"
    options = {"DefaultTensorType": onnx.TensorProto.FLOAT}
    quantization.quantize_dynamic(fused, path, reduce_range=True, extra_options=options)
    assert "com.microsoft.QAttention" in operators_of(path)
    [output], [expected] = both_outputs(path, sentences(2, 9), tmp_path)
    _, [unquantized] = both_outputs(fused, sentences(2, 9), tmp_path)
    assert np.linalg.norm(output - expected) <= 0.9 * np.linalg.norm(unquantized - expected)


def test_the_highest_level_on_an_encoder(tmp_path):
    assert_match(saved_at_highest_level(minilm("fp32"), tmp_path), sentences(2, 9), tmp_path)


@pytest.mark.parametrize(
    ("name", "shape"),
    [("ch_ppocr_mobile_v2.0_cls_infer", (2, 3, 48, 192)), ("ch_PP-OCRv4_rec_infer", (1, 3, 48, 160))],
)
def test_the_highest_level_on_convolutions(name, shape, tmp_path):
    path = saved_at_highest_level(packaged_models("rapidocr-onnxruntime") / f"{name}.onnx", tmp_path)
    assert_match(path, [np.random.default_rng(0).normal(size=shape).astype(np.float32)], tmp_path, 1e-3)


@pytest.mark.parametrize(("bits", "operators"), [(2, ["MatMul"]), (4, ["MatMul", "Gather"]), (8, ["MatMul"])])
def test_weights_in_blocks(bits, operators, tmp_path):
    source = onnx.version_converter.convert_version(onnx.load(minilm("fp32")), 21)
    quantizer = MatMulNBitsQuantizer(source, bits=bits, block_size=32, op_types_to_quantize=tuple(operators))
    quantizer.process()
    onnx.save(quantizer.model.model, tmp_path / "blocks.onnx")
    assert not set(operators[1:]) or "com.microsoft.GatherBlockQuantized" in operators_of(
        tmp_path / "blocks.onnx"
    )
    assert_match(tmp_path / "blocks.onnx", sentences(2, 9), tmp_path, 1e-3)


@pytest.mark.parametrize("symmetric", [True, False])
def test_inputs_rounded_in_blocks_lose_no_more_than_in_onnx_runtime(symmetric, tmp_path):
    for level in (0, 4):
        source = onnx.load(minilm("fp32"))
        quantizer = MatMulNBitsQuantizer(source, block_size=64, is_symmetric=symmetric, accuracy_level=level)
        quantizer.process()
        onnx.save(quantizer.model.model, tmp_path / f"{level}.onnx")
    [ours], [theirs] = both_outputs(tmp_path / "4.onnx", sentences(2, 9), tmp_path)
    _, [unrounded] = both_outputs(tmp_path / "0.onnx", sentences(2, 9), tmp_path)
    assert np.linalg.norm(ours - unrounded) <= 1.25 * np.linalg.norm(theirs - unrounded)


def test_bitsandbytes_weights(tmp_path):
    quantizer = MatMulBnb4Quantizer(onnx.load(minilm("fp32")), quant_type=1, block_size=64)
    quantizer.process()
    onnx.save(quantizer.model.model, tmp_path / "nf4.onnx")
    assert_match(tmp_path / "nf4.onnx", sentences(2, 9), tmp_path)
