"""The arm64 build under QEMU, on a core of each kind. `make test-arm64` builds it and runs these."""

import json
import os
import subprocess

import numpy as np
import pytest

from tests.command import CLI_DATA, EXAMPLE_INT8, EXAMPLES, ROOT, sprat
from tests.text.strings import digests
from tests.text.test_generate import FLAVOURS, GREEDY, TOKENIZER, recorded
from tests.text.test_tokenize import DIGESTS, STRINGS
from tools.arm64 import pipelines

BUILD = ROOT / "build" / "arm64"
BUNDLES = ROOT / "tests" / "import" / "data"
TEXT_DATA = ROOT / "tests" / "text" / "data"
BEST_ISA = {"cortex-a53": "neon", "cortex-a76": "dotprod", "max": "i8mm"}

pytestmark = pytest.mark.parametrize("core", BEST_ISA)


def emulate(core, program, *arguments, status=0, stdin=None, **variables):
    command = ["qemu-aarch64", "-cpu", core, BUILD / program, *map(str, arguments)]
    result = subprocess.run(
        command, input=stdin, capture_output=True, text=True, timeout=1200, env=os.environ | variables
    )
    assert result.returncode == status, result.stdout + result.stderr
    return result


def test_the_best_kernels_are_chosen(core):
    result = emulate(
        core, "sprat", "bench", CLI_DATA / "small_int8.pte", "--runs", 1, "--warmup", 0, "--json"
    )
    assert json.loads(result.stdout)["isa"] == BEST_ISA[core]


def test_a_missing_instruction_set_is_refused(core):
    missing = {"cortex-a53": "dotprod", "cortex-a76": "i8mm", "max": "avx2"}[core]
    result = emulate(core, "sprat", "bench", CLI_DATA / "small_int8.pte", "--isa", missing, status=1)
    assert missing in result.stderr


def test_kernels_match_their_references(core):
    # The newer cores share all but the 8-bit multiplying kernels with the oldest.
    only = "*" if core == "cortex-a53" else "*Codes*:*Dynamic*:*FourBit*:*NotFinite*:*Multipliers*:*Fp16*"
    emulate(core, "kernel_tests", f"--gtest_filter={only}", SPRAT_QUICK_SWEEPS="1")


def test_random_graphs_match_the_references(core):
    emulate(core, "random_graphs_test", "--gtest_filter=*Kernels*", SPRAT_QUICK_SWEEPS="1")


@pytest.mark.parametrize("threads", [1, 3])
def test_an_integer_model_gives_the_hosts_bits(core, threads, tmp_path):
    arguments = ["run", EXAMPLE_INT8, "-i", EXAMPLES / "images" / "star1.png", "--threads", threads, "-o"]
    sprat(*arguments, tmp_path / "host")
    emulate(core, "sprat", *arguments, tmp_path / "arm")
    host, arm = (np.load(tmp_path / folder / "output0.npy") for folder in ("host", "arm"))
    assert host.tobytes() == arm.tobytes()


@pytest.mark.parametrize(
    "name", ["layers_int8", "layers_int8_extreme", "blocks_int8", "blocks_fp32", "encoder"]
)
def test_small_models_match_executorch(core, name):
    emulate(core, "sprat", "run", BUNDLES / f"{name}.bpte")


def test_fp16_is_near_executorchs_fp32_where_the_core_has_it(core):
    model = BUNDLES / "blocks_fp32.bpte"
    if core == "cortex-a53":
        assert "no fp16 arithmetic" in emulate(core, "sprat", "run", model, "--fp16", status=1).stderr
        return
    emulate(core, "sprat", "run", model, "--fp16", "--tolerance", 0.01)
    options = ("--fp16", "--runs", 1, "--warmup", 0, "--json")
    report = json.loads(emulate(core, "sprat", "compare", model, model, *options).stdout)
    assert [report[side]["precision"] for side in "ab"] == ["fp32", "fp16"]
    assert 40 < report["accuracy"]["outputs"][0]["snr_db"] < 90


@pytest.mark.parametrize("name", FLAVOURS)
def test_generated_tokens_are_executorchs(core, name):
    case = recorded(name)
    options = ("--prompt", case["prompt"], "--max-tokens", len(case["greedy"]), "--json")
    result = emulate(core, "sprat", "generate", TEXT_DATA / f"{name}.pte", *TOKENIZER, *GREEDY, *options)
    assert json.loads(result.stdout)["tokens"] == case["greedy"]


def test_tokenizers_give_their_librarys_ids(core):
    # They are the same code on every core, so each core takes a third.
    for name, expected in list(DIGESTS.items())[list(BEST_ISA).index(core) :: len(BEST_ISA)]:
        arguments = ("tokenize", "--tokenizer", TEXT_DATA / name, "--batch")
        result = emulate(core, "sprat", *arguments, stdin=json.dumps(STRINGS[:500]))
        assert digests(json.loads(result.stdout)) == expected[:1], name


def test_no_inner_loop_spills(core):
    products = [product for product in pipelines.PRODUCTS if product.isa == BEST_ISA[core]]
    for product in products:
        loops = list(pipelines.inner_loops(product))
        assert loops, product.title
        assert not any(map(pipelines.spills, loops)), product.title
