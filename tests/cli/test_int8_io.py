"""Models of `a + b` whose inputs and outputs are int8. ExecuTorch gives -5 for the codes 3 and 0."""

import numpy as np
import pytest

from tests.command import CLI_DATA, refusal, report, sprat

ON_CPU = [CLI_DATA / f"add_int8_io_{backend}.pte" for backend in ("xnnpack", "portable")]
ETHOS_U = CLI_DATA / "add_int8_io_ethos_u55.pte"


@pytest.mark.parametrize("model", ON_CPU, ids=lambda path: path.stem)
class TestOnCpu:
    def test_one_plus_one(self, model):
        assert "1.99" in sprat("run", model, "-i", "1.0", "-i", "1.0").stdout.split()
        assert "-5" in sprat("run", model, "-i", "1.0", "-i", "1", "--raw").stdout.splitlines()[-1].split()

    def test_floats_are_quantized_and_codes_are_kept(self, model, tmp_path):
        shape = report("inspect", model)["inputs"][0]["shape"]
        np.save(tmp_path / "real.npy", np.ones(shape))
        np.save(tmp_path / "code.npy", np.zeros(shape, np.int8))
        arguments = ("run", model, "-i", tmp_path / "real.npy", "-i", tmp_path / "code.npy", "-o", tmp_path)
        sprat(*arguments, "--raw")
        np.testing.assert_array_equal(
            np.load(tmp_path / "output0.npy"), np.full(shape, -5, np.int8), strict=True
        )
        sprat(*arguments, "--expect", tmp_path / "output0.npy", "--tolerance", 0)
        np.testing.assert_allclose(np.load(tmp_path / "output0.npy"), 1.9937, atol=1e-4)

    def test_values_convert_either_way(self, model):
        asked = ("--encode", "input0=1.0", "--encode", "input1=1.0", "--decode", "output0=-5")
        conversions = report("inspect", model, *asked)["conversions"]
        assert [each["code"] for each in conversions] == [3, 0, -5]
        assert conversions[2]["real"] == pytest.approx(1.9937, abs=1e-4)


def test_an_npu_model_explains_its_scales():
    facts = report("inspect", ETHOS_U)
    assert not facts["runnable"]
    tensors = facts["inputs"] + facts["outputs"]
    assert [tensor["scale"] * 255 for tensor in tensors] == pytest.approx([1, 1, 2], rel=1e-3)
    assert {(t["dtype"], t["zero_point"], t["quant_max"]) for t in tensors} == {("int8", -128, 127)}

    text = sprat("inspect", ETHOS_U).stdout
    for words in ("real = (code + 128) * 0.0039", "0.0 is stored as -128, 1.0 is stored as 127", "ethos-u55"):
        assert words in text
    assert "means 1.01" in sprat("inspect", ETHOS_U, "--decode", "output0=1").stdout
    assert "stored as 127" in sprat("inspect", ETHOS_U, "--encode", "input0=1.0").stdout


def test_an_npu_model_is_refused_with_the_way_out():
    error = refusal("run", ETHOS_U, "-i", "1.0", "-i", "1.0")
    assert error["code"] == "unsupported"
    assert all(words in error["message"] for words in (ETHOS_U.name, "Ethos-U", "XnnpackPartitioner"))


def test_conversions_say_when_they_cannot_be_exact():
    assert "clamped" in sprat("inspect", ETHOS_U, "--encode", "input0=7").stderr
    assert "-128 to 127" in refusal("inspect", ETHOS_U, "--decode", "output0=200")["message"]
    assert (
        "not quantized" in refusal("inspect", CLI_DATA / "small_fp32.pte", "--encode", "input0=1")["message"]
    )
