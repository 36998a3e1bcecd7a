"""SmolLM2-135M against transformers, ExecuTorch and the tokenizers library."""

import json

import huggingface_hub
import numpy as np
import pytest
import sentencepiece
import torch
import transformers
from tokenizers import Tokenizer

from tests.command import report, sprat
from tests.text.strings import varied_strings
from tests.text.test_generate import POST_PROCESSORS, edited_tokenizer
from tools.llama import SMOLLM2, ExecuTorchLlama, ensure_smollm2

PROMPTS = [
    "The capital of France is",
    "def fibonacci(n):",
    "Once upon a time, in a village by the sea,",
    "1, 1, 2, 3, 5, 8,",
    "<|im_start|>user\nWhy is the sky blue?<|im_end|>\n<|im_start|>assistant\n",
]


def greedy(model, prompt, count):
    options = ("--temperature", 0, "--ignore-end", "--max-tokens", count, "--threads", 1)
    return report(
        "generate", model, "--tokenizer", model.with_name("tokenizer.json"), "--prompt", prompt, *options
    )["tokens"]


@pytest.mark.parametrize("name", [SMOLLM2, "openai-community/gpt2", "FacebookAI/roberta-base"])
def test_published_tokenizers(name):
    path = huggingface_hub.hf_hub_download(name, "tokenizer.json")
    reference, strings = Tokenizer.from_file(path), varied_strings()
    ours = report("tokenize", "--tokenizer", path, "--batch", stdin=json.dumps(strings))
    for text, ids in zip(strings, ours, strict=True):
        assert ids == reference.encode(text, add_special_tokens=False).ids, ascii(text)


@pytest.mark.parametrize("name", POST_PROCESSORS)
def test_the_prefixes_that_generate_is_tested_with_are_the_librarys(tmp_path, name):
    processor, prefix = POST_PROCESSORS[name]
    reference = Tokenizer.from_file(str(edited_tokenizer(tmp_path, post_processor=processor)[1]))
    spelled = reference.encode(prefix + "Once", add_special_tokens=False).ids
    assert reference.encode("Once").ids[: len(spelled)] == spelled


@pytest.mark.parametrize(
    ("name", "file"),
    [("google-t5/t5-small", "spiece.model"), ("FacebookAI/xlm-roberta-base", "sentencepiece.bpe.model")],
)
def test_published_sentencepiece_models(name, file):
    path = huggingface_hub.hf_hub_download(name, file)
    reference, strings = sentencepiece.SentencePieceProcessor(model_file=path), varied_strings()
    ours = report("tokenize", "--tokenizer", path, "--batch", stdin=json.dumps(strings))
    for text, ids in zip(strings, ours, strict=True):
        assert ids == reference.encode(text), ascii(text)


def test_fp32_gives_the_tokens_of_transformers():
    """If the likeliest token after each prefix is the next one, greedy decoding gives them all."""
    model = ensure_smollm2("fp32")
    tokenizer = Tokenizer.from_file(str(model.with_name("tokenizer.json")))
    reference = transformers.AutoModelForCausalLM.from_pretrained(SMOLLM2, dtype=torch.float32)
    for prompt in PROMPTS:
        ours = greedy(model, prompt, 64)
        with torch.no_grad():
            logits = reference(torch.tensor([tokenizer.encode(prompt).ids + ours[:-1]])).logits
        assert ours == logits[0, -64:].argmax(-1).tolist()


def test_8da4w_tracks_executorch(tmp_path):
    model = ensure_smollm2("8da4w")
    tokenizer, reference = Tokenizer.from_file(str(model.with_name("tokenizer.json"))), ExecuTorchLlama(model)
    agreed, correlations = [], []
    for prompt in PROMPTS:
        tokens = tokenizer.encode(prompt).ids
        for step, token in enumerate(greedy(model, prompt, 64)):
            logits = reference.logits(tokens, len(tokens) - 1 if step else 0)
            agreed.append(token == logits.argmax())
            tokens.append(token)
        sprat("run", model, "-i", ",".join(map(str, tokens[:-1])), "-i", 0, "-o", tmp_path)
        correlations.append(np.corrcoef(np.load(tmp_path / "output0.npy")[0], logits)[0, 1])
    print(f"top token: {np.mean(agreed):.1%} of positions; correlations: {np.round(correlations, 4)}")
    assert np.mean(agreed) >= 0.95
    assert min(correlations) > 0.98
