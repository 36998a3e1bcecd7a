"""What the command must do everywhere. Each platform's fixture `there` starts it."""

import json
import os
import shutil
import subprocess

import numpy as np
import pytest

from tests.cli.graphs import write_identity
from tests.command import CLI_DATA, EXAMPLE_INT8, EXAMPLES, ROOT, sprat
from tests.text.strings import digests
from tests.text.test_generate import GREEDY, TOKENIZER, recorded
from tests.text.test_tokenize import DIGESTS, STRINGS

BUNDLES = ROOT / "tests" / "import" / "data"
TEXT_DATA = ROOT / "tests" / "text" / "data"
CORTEX_A7 = ["qemu-arm", "-cpu", "cortex-a7"]
WINE = ["env", f"WINEPREFIX={ROOT / 'build' / 'env' / 'wine'}", "WINEDEBUG=-all", "LC_ALL=C.UTF-8"]
WINE += ["WINEDLLOVERRIDES=mscoree=;mshtml=", "wine"]


def run(*command, status=0, stdin=None, cwd=None, **variables):
    """The finished process. Its output is decoded with its line ends as they are."""
    result = subprocess.run(
        [*map(str, command)],
        input=(stdin or "").encode(),
        capture_output=True,
        cwd=cwd,
        env=os.environ | variables,
        timeout=3600,
    )
    result.stdout, result.stderr = result.stdout.decode(), result.stderr.decode(errors="replace")
    assert result.returncode == status, result.stdout[-5000:] + result.stderr[-5000:]
    return result


class CommandChecks:
    @pytest.mark.parametrize("threads", [1, 3])
    def test_an_integer_model_gives_the_hosts_bits(self, there, threads, tmp_path):
        arguments = ["run", EXAMPLE_INT8, "-i", EXAMPLES / "images" / "star1.png", "--threads", threads, "-o"]
        sprat(*arguments, tmp_path / "host")
        run(*there, *arguments, tmp_path / "there")
        host, other = ((tmp_path / folder / "output0.npy").read_bytes() for folder in ("host", "there"))
        assert host == other

    @pytest.mark.parametrize(
        "name",
        ["layers_int8", "layers_int8_extreme", "blocks_int8", "dynamic_int8", "blocks_fp32", "encoder"],
    )
    def test_small_models_match_executorch(self, there, name):
        run(*there, "run", BUNDLES / f"{name}.bpte")

    def test_generated_tokens_are_executorchs(self, there):
        case = recorded("custom_8da4w")
        options = ("--prompt", case["prompt"], "--max-tokens", len(case["greedy"]), "--json")
        result = run(*there, "generate", TEXT_DATA / "custom_8da4w.pte", *TOKENIZER, *GREEDY, *options)
        assert json.loads(result.stdout)["tokens"] == case["greedy"]

    def test_tokenizers_give_their_librarys_ids(self, there):
        for name, expected in DIGESTS.items():
            arguments = ("tokenize", "--tokenizer", TEXT_DATA / name, "--batch")
            result = run(*there, *arguments, stdin=json.dumps(STRINGS[:500]))
            assert digests(json.loads(result.stdout)) == expected[:1], name

    def test_large_integers_keep_every_digit(self, there, tmp_path):
        values = [2**53 + 1, -(2**63), 2**63 - 1]
        model = write_identity(tmp_path / "m.onnx", (3,), "int64")
        result = run(*there, "run", model, "-i", ",".join(map(str, values)), "--json")
        assert json.loads(result.stdout)["outputs"][0]["values"] == values

    def test_names_may_have_any_characters(self, there, tmp_path):
        name = "modèle 模型 🐟"
        (tmp_path / name).mkdir()
        shutil.copy(CLI_DATA / "small_int8.pte", tmp_path / name / f"{name}.pte")
        shutil.copy(CLI_DATA / "small_int8.pte.npz", tmp_path / name / f"{name}.npz")
        arguments = ["run", f"{name}/{name}.pte", "-i", f"{name}/{name}.npz", "-o", f"{name}/выход"]
        for _ in range(2):  # The second run replaces the file.
            run(*there, *arguments, cwd=tmp_path)
        assert [file.name for file in (tmp_path / name / "выход").iterdir()] == ["output0.npy"]
        assert np.load(tmp_path / name / "выход" / "output0.npy").size > 0
        listed = run(*there, "bench", name, "--runs", 1, "--warmup", 0, cwd=tmp_path).stdout
        assert f"{name}.pte" in listed and "\r" not in listed
        error = json.loads(run(*there, "run", f"{name}.pte", "--json", status=1, cwd=tmp_path).stdout)[
            "error"
        ]
        assert error["code"] == "not_found" and name in error["message"]

    def test_what_it_converts_gives_the_same_bits(self, there, tmp_path):
        sprat("convert", CLI_DATA / "small_int8.pte", "-o", tmp_path / "host.onnx")
        run(*there, "convert", CLI_DATA / "small_int8.pte", "-o", tmp_path / "there.onnx")
        for name in ("host", "there"):
            sprat("run", tmp_path / f"{name}.onnx", "-i", 0.25, "-o", tmp_path / name)
        host, other = ((tmp_path / folder / "output0.npy").read_bytes() for folder in ("host", "there"))
        assert host == other
