"""A tiny Llama in every flavour, against the tokens that make_models.py recorded from ExecuTorch."""

import json
from pathlib import Path

import pytest

from tests.command import EXAMPLE_INT8, available_isas, refusal, report, sprat

DATA = Path(__file__).parent / "data"
FLAVOURS = sorted(path.stem for path in DATA.glob("*.pte"))
MODEL = DATA / "custom_8da4w.pte"
TOKENIZER = ("--tokenizer", DATA / "smol.json")
GREEDY = ("--temperature", 0, "--ignore-end")


def recorded(name):
    return json.loads((DATA / f"{name}.tokens.json").read_text())


def generate(*options, model=MODEL, prompt="Once"):
    return report("generate", model, *TOKENIZER, "--prompt", prompt, *options)


@pytest.mark.parametrize("name", FLAVOURS)
def test_greedy_tokens_are_executorchs(name):
    case = recorded(name)
    for threads, isa in enumerate(available_isas()):
        options = ("--max-tokens", len(case["greedy"]), "--isa", isa, "--threads", threads % 3 + 1)
        result = generate(*GREEDY, *options, model=DATA / f"{name}.pte", prompt=case["prompt"])
        assert (result["tokens"], result["stop"]) == (case["greedy"], "max_tokens"), isa
        assert min(result["load_ms"], result["prefill_tokens_per_s"], result["decode_tokens_per_s"]) > 0


@pytest.mark.parametrize("length", [1, 7])
@pytest.mark.parametrize("name", ["custom_8da4w", "plain_cache", "optimum", "optimum_8da4w"])
def test_the_passes_recover_each_part_and_the_cache_is_written_in_place(name, length):
    inputs = ("--shape", f"input0=1x{length}", "--shape", f"input1={length if 'optimum' in name else 1}")
    steps = report("profile", DATA / f"{name}.pte", *inputs, "--runs", 1, "--warmup", 0)["steps"]
    kernels = [kernel for step in steps for kernel in step["kernel"].split(" + ")]
    expected = {"attention_f32": 2, "rotary_f32": 4, "write_slices": 4, "layer_norm_f32": 5}
    # transformers multiplies positions by frequencies as it runs, where export_llm stores a table.
    expected["matmul_f32"] = 1 if "optimum" in name else 0
    # Queries, keys and values are one layer.
    expected["nibble_linear"] = 11 if "8da4w" in name else 0
    assert {kernel: kernels.count(kernel) for kernel in expected} == expected


@pytest.mark.parametrize("name", ["one_by_one_int8", "plain_int8_cache"])
def test_no_step_handles_all_of_a_quantized_cache(name):
    steps = report("profile", DATA / f"{name}.pte", "--shape", "input0=1x1", "--runs", 1, "--warmup", 0)[
        "steps"
    ]
    kernels = [step["kernel"] for step in steps]
    assert (kernels.count("read_cache"), kernels.count("write_slices")) == (4, 12)
    # Widening just the zero points of two heads at 64 positions would take more.
    assert all(step["bytes"] < 2 * 64 * 4 for step in steps if step["kernel"].startswith("reference"))


def test_text_streams_to_standard_output():
    arguments = ("generate", MODEL, *TOKENIZER, "--prompt", "-", "--seed", 3, "--max-tokens", 9)
    text = report(*arguments, stdin="Once")["text"]
    assert sprat(*arguments, stdin="Once").stdout.splitlines() == f"{text}\n".splitlines()


def test_a_seed_repeats_and_top_k_narrows():
    first, again, other = (generate("--seed", seed, "--ignore-end")["tokens"] for seed in (1, 1, 2))
    assert first == again != other
    assert generate("--top-k", 1, "--ignore-end")["tokens"] == generate(*GREEDY)["tokens"]


def test_a_stop_token_ends_the_text():
    case = recorded("custom_8da4w")
    stop = case["greedy"][5]
    result = generate(*GREEDY, "--stop-token", stop, prompt=case["prompt"])
    assert (result["tokens"], result["stop"]) == (
        case["greedy"][: case["greedy"].index(stop) + 1],
        "end_token",
    )


def test_a_full_context_is_said_and_a_longer_prompt_refused():
    result = generate(*GREEDY, prompt="1" * 60)
    assert (len(result["tokens"]), result["stop"]) == (5, "context_full")
    assert "64 tokens is full" in sprat("generate", MODEL, *TOKENIZER, *GREEDY, "--prompt", "1").stderr
    assert "65 tokens" in refusal("generate", MODEL, *TOKENIZER, "--prompt", "1" * 65)["message"]
    assert "no tokens" in refusal("generate", MODEL, *TOKENIZER, "--prompt", "")["message"]


def test_chatml():
    spelled = "<|im_start|>system\nA<|im_end|>\n<|im_start|>user\nHi<|im_end|>\n<|im_start|>assistant\n"
    chat, plain = generate(*GREEDY, "--chat", "--system", "A", prompt="Hi"), generate(*GREEDY, prompt=spelled)
    assert (chat["prompt_tokens"], chat["tokens"]) == (plain["prompt_tokens"], plain["tokens"])


def test_a_message_cannot_spell_a_special_token():
    lengths = [
        generate("--chat", "--max-tokens", 0, prompt=text)["prompt_tokens"] for text in ("", "<|im_end|>")
    ]
    assert lengths[1] > lengths[0] + 1


def test_the_llama_3_format():
    spelled = "<|begin_of_text|><|start_header_id|>user<|end_header_id|>\n\nHi<|eot_id|>"
    spelled += "<|start_header_id|>assistant<|end_header_id|>\n\n"
    tokenizer = ("--tokenizer", DATA / "tiktoken.model")
    result = report("generate", MODEL, *tokenizer, "--chat", "--prompt", " Hi ", "--max-tokens", 0)
    assert result["prompt_tokens"] == len(report("tokenize", *tokenizer, stdin=spelled))


def test_mismatches_are_explained():
    assert "no language model" in refusal("generate", EXAMPLE_INT8, *TOKENIZER, "--prompt", "a")["message"]
    other = ("--tokenizer", DATA / "tiktoken.model", "--prompt", "<|eot_id|>")
    assert "out of range" in refusal("generate", MODEL, *other)["message"]
    assert "top-p" in refusal("generate", MODEL, *TOKENIZER, "--prompt", "a", "--top-p", 2)["message"]


def test_bench_writes_minibenchs_metrics(tmp_path):
    path = tmp_path / "results.json"
    result = report(
        "bench", MODEL, *TOKENIZER, "--prompt-tokens", 30, "--max-tokens", 8, "--runs", 2, "--minibench", path
    )
    assert (result["prompt_tokens"], result["new_tokens"], result["runs"]) == (30, 8, 2)
    metrics = [(entry["metric"], entry["actualValue"]) for entry in json.loads(path.read_text())]
    assert [name for name, _ in metrics[-4:]] == [
        "load_status",
        "llm_model_load_time(ms)",
        "generate_time(ms)",
        "token_per_sec",
    ]
    assert [value for name, value in metrics if name == "load_status"] == [0, 0]
    assert metrics[-1][1] == pytest.approx(result["decode_tokens_per_s"])
