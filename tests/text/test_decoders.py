"""Tiny ONNX decoders as their exporters write them, against the tokens that transformers gives."""

import json
import shutil
from pathlib import Path

import pytest

from tests.command import available_isas, refusal, report

DATA = Path(__file__).parent / "data"
DECODERS = DATA / "decoders"
GREEDY = ("--tokenizer", DATA / "smol.json", "--temperature", 0, "--ignore-end", "--threads", 1)


def recorded(name):
    return json.loads((DECODERS / name / "tokens.json").read_text())


@pytest.mark.parametrize("name", sorted(path.name for path in DECODERS.iterdir()))
def test_greedy_tokens_are_transformers(name):
    isas = available_isas()
    for number, case in enumerate(recorded(name)):
        arguments = ("generate", DECODERS / name / "model.onnx", *GREEDY, "--prompt", case["prompt"])
        arguments += ("--max-tokens", 24)
        assert (
            report(*arguments, "--isa", isas[number % len(isas)], "--threads", 2)["tokens"] == case["greedy"]
        )
        assert report(*arguments, "--repetition-penalty", 1.5)["tokens"] == case["penalized"]


@pytest.mark.parametrize("name", ["optimum_merged_gpt2", "builder_llama"])
def test_the_context_is_that_of_the_files_beside_it_or_the_one_asked_for(name):
    arguments = ("generate", DECODERS / name / "model.onnx", *GREEDY, "--prompt", "1" * 190)
    assert (len(report(*arguments)["tokens"]), report(*arguments)["stop"]) == (11, "context_full")
    assert report(*arguments, "--context", 192)["tokens"] == report(*arguments)["tokens"][:3]
    assert "holds 100" in refusal(*arguments, "--context", 100)["message"]


def test_the_end_token_and_the_tokenizer_are_found_as_the_hub_lays_them_out(tmp_path):
    case = recorded("optimum_llama")[0]
    (tmp_path / "onnx").mkdir()
    model = shutil.copy(DECODERS / "optimum_llama" / "model.onnx", tmp_path / "onnx")
    arguments = ("generate", model, "--prompt", case["prompt"], "--temperature", 0)
    assert "no tokenizer.json" in refusal(*arguments)["message"]
    shutil.copy(DATA / "smol.json", tmp_path / "tokenizer.json")
    (tmp_path / "generation_config.json").write_text(json.dumps({"eos_token_id": [319, case["greedy"][2]]}))
    result = report(*arguments)
    assert (result["tokens"], result["stop"]) == (case["greedy"][:3], "end_token")
    (tmp_path / "generation_config.json").write_text('{"eos_token_id": ')
    assert "generation_config.json" in refusal(*arguments)["message"]


def test_a_missing_head_size_is_explained(tmp_path):
    model = shutil.copy(DECODERS / "builder_llama" / "model.onnx", tmp_path)
    assert "genai_config.json" in refusal("generate", model, *GREEDY, "--prompt", "a")["message"]


def test_a_cache_as_long_as_its_window_is_refused_from_a_caller():
    model = DECODERS / "builder_gemma2" / "model.onnx"
    shapes = [f"past_key_values.{layer}.{part}=1x1x16x16" for layer in (0, 1) for part in ("key", "value")]
    shapes += ["input_ids=1x1", "attention_mask=1x17"]
    error = refusal("bench", model, *(f"--shape={shape}" for shape in shapes), "--runs", 1)
    assert "sliding_window_cache" in error["message"]


def test_bench_takes_a_decoder():
    arguments = ("bench", DECODERS / "builder_llama" / "model.onnx", "--tokenizer", DATA / "smol.json")
    result = report(*arguments, "--prompt-tokens", 140, "--max-tokens", 8, "--runs", 2)
    assert (result["prompt_tokens"], result["new_tokens"], result["runs"]) == (140, 8, 2)
