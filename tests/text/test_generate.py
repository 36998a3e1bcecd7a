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
    assert (kernels.count("attention_f32"), kernels.count("write_slices")) == (2, 12)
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


def edited_tokenizer(folder, added=(), special=False, post_processor=None):
    """The model's tokenizer with more tokens, or another post-processor."""
    file = json.loads((DATA / "smol.json").read_text())
    file["post_processor"] = post_processor
    file["added_tokens"] += [
        {"id": index, "content": name, "special": special} for index, name in enumerate(added, 320)
    ]
    (folder / "tokenizer.json").write_text(json.dumps(file))
    return ("--tokenizer", folder / "tokenizer.json")


def test_the_llama_3_format(tmp_path):
    spelled = "<|begin_of_text|><|start_header_id|>user<|end_header_id|>\n\nHi<|eot_id|>"
    spelled += "<|start_header_id|>assistant<|end_header_id|>\n\n"
    # The model's own tokenizer, with Llama 3's names for its special tokens and for its last word.
    file = json.loads((DATA / "smol.json").read_text())
    names = {0: "<|begin_of_text|>", 1: "<|start_header_id|>", 2: "<|eot_id|>", 319: "<|end_header_id|>"}
    file["model"]["vocab"] = {names.get(index, word): index for word, index in file["model"]["vocab"].items()}
    file["model"]["merges"].pop()
    file["added_tokens"] = [{"id": index, "content": name, "special": True} for index, name in names.items()]
    path = tmp_path / "tokenizer.json"
    path.write_text(json.dumps(file))
    result = report("generate", MODEL, "--tokenizer", path, "--chat", "--prompt", " Hi ", "--max-tokens", 0)
    assert result["prompt_tokens"] == len(report("tokenize", "--tokenizer", path, stdin=spelled))


def template(before, after=()):
    ids = {"<|endoftext|>": 0, "<|im_start|>": 1, "<|im_end|>": 2}
    tokens = [[{"SpecialToken": {"id": name, "type_id": 0}} for name in names] for names in (before, after)]
    single = [*tokens[0], {"Sequence": {"id": "A", "type_id": 0}}, *tokens[1]]
    named = {name: {"id": name, "ids": [index], "tokens": [name]} for name, index in ids.items()}
    return {"type": "TemplateProcessing", "single": single, "pair": single, "special_tokens": named}


BYTE_LEVEL = {"type": "ByteLevel", "add_prefix_space": True, "trim_offsets": False, "use_regex": True}
ROBERTA = BYTE_LEVEL | {"type": "RobertaProcessing", "cls": ["<|endoftext|>", 0], "sep": ["<|im_end|>", 2]}
# Each with what the `tokenizers` library puts before a text.
POST_PROCESSORS = {
    "llama2": (template(["<|endoftext|>"]), "<|endoftext|>"),
    "llama3": ({"type": "Sequence", "processors": [BYTE_LEVEL, template(["<|im_end|>"])]}, "<|im_end|>"),
    "two": (template(["<|im_end|>", "<|endoftext|>"]), "<|im_end|><|endoftext|>"),
    "roberta": (ROBERTA, "<|endoftext|>"),
    "end_only": (template([], ["<|im_end|>"]), ""),
    "gpt2": (BYTE_LEVEL, ""),
}


@pytest.mark.parametrize("name", POST_PROCESSORS)
def test_a_text_begins_as_the_post_processor_asks(tmp_path, name):
    processor, prefix = POST_PROCESSORS[name]
    tokenizer = edited_tokenizer(tmp_path, post_processor=processor)

    def run(tokenizer, prompt, *options):
        result = report(
            "generate", MODEL, *tokenizer, *GREEDY, "--max-tokens", 4, "--prompt", prompt, *options
        )
        return result["prompt_tokens"], result["tokens"]

    expected = run(TOKENIZER, prefix + "Once")
    assert run(tokenizer, "Once") == run(tokenizer, prefix + "Once") == expected
    assert not prefix or run(tokenizer, "Once", "--bos") == expected
    assert run(tokenizer, "Once", "--no-bos") == run(TOKENIZER, "Once")
    chat = "<|im_start|>user\nHi<|im_end|>\n<|im_start|>assistant\n"
    assert run(tokenizer, "Hi", "--chat") == run(TOKENIZER, prefix + chat)


@pytest.mark.parametrize("name", ["qwen.json", "tiktoken.model", "sentencepiece.model", "llama2c.bin"])
def test_a_tokenizer_with_more_tokens_than_the_model_is_refused(name):
    arguments = (MODEL, "--tokenizer", DATA / name, "--prompt", "a")
    assert "the model has 320" in refusal("generate", *arguments)["message"]


def test_a_spare_special_token_is_refused_only_in_a_prompt(tmp_path):
    assert (
        "321 tokens"
        in refusal("generate", MODEL, *edited_tokenizer(tmp_path, ["word"]), "--prompt", "a")["message"]
    )
    spare = edited_tokenizer(tmp_path, ["<image>"], special=True)
    assert (
        report("generate", MODEL, *spare, *GREEDY, "--prompt", "Once")["tokens"]
        == generate(*GREEDY)["tokens"]
    )
    assert "out of range" in refusal("generate", MODEL, *spare, "--prompt", "<image>")["message"]


def test_mismatches_are_explained():
    assert "no language model" in refusal("generate", EXAMPLE_INT8, *TOKENIZER, "--prompt", "a")["message"]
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
