"""Published tokenizers and chat templates against the tokenizers and transformers libraries."""

import json
import os
import re
import shutil
import subprocess
import unicodedata
from pathlib import Path

import huggingface_hub
import pytest
import transformers
from tokenizers import AddedToken, Tokenizer

from tests.command import PROGRAM, report
from tests.text.conversations import CONVERSATIONS
from tests.text.encoders import our_results, their_results
from tests.text.make_chats import applied
from tests.text.strings import varied_strings
from tools.llama import SMOLLM2
from tools.race.side import environment_with

ENCODERS = [
    "google-bert/bert-base-uncased",
    "google-bert/bert-base-multilingual-cased",
    "sentence-transformers/all-MiniLM-L6-v2",
    "google-t5/t5-small",
    "FacebookAI/xlm-roberta-base",
    "FacebookAI/roberta-base",
]
# Each with the name of its template in the package trl, which stands in where the hub does not give it.
CHAT_MODELS = {
    SMOLLM2: "smollm2",
    "meta-llama/Meta-Llama-3-8B-Instruct": "llama3",
    "meta-llama/Llama-3.2-1B-Instruct": "llama3_2",
    "Qwen/Qwen3-0.6B": "qwen3",
    "google/gemma-3-1b-it": "gemma3",
    "microsoft/Phi-3.5-mini-instruct": "phi3_5",
    "microsoft/Phi-4-mini-instruct": "phi4_mini",
    "mistralai/Mistral-7B-Instruct-v0.3": "mistral_7b_v0_3",
    "LiquidAI/LFM2-350M": "lfm2",
}


def every_old_character():
    """Those of Unicode 3.2 whose class has stayed, since libraries differ in what they know of later ones."""
    letters = [chr(code) for code in range(0x20000) if not 0x3500 < code < 0xF800]
    kept = [x for x in letters if unicodedata.ucd_3_2_0.category(x) == unicodedata.category(x) != "Cn"]
    return [" ".join(f"a{x}B" for x in kept[at : at + 8]) for at in range(0, len(kept), 8)]


@pytest.mark.parametrize("name", ENCODERS)
def test_published_encoders(name):
    path = huggingface_hub.hf_hub_download(name, "tokenizer.json")
    reference, strings = Tokenizer.from_file(path), varied_strings(2000) + every_old_character()
    for ours, theirs in zip(
        our_results(path, strings[:500]), their_results(reference, strings[:500]), strict=True
    ):
        assert ours == theirs
    ids = report("tokenize", "--tokenizer", path, "--batch", stdin=json.dumps(strings))
    for text, ours in zip(strings, ids, strict=True):
        assert ours == reference.encode(text, add_special_tokens=False).ids, ascii(text)


def assert_conversations_agree(folder):
    # A model's own class may replace steps of the tokenizer.json, as GPT-2's drops SmolLM2's step for digits.
    reference = transformers.PreTrainedTokenizerFast.from_pretrained(folder)
    for case, (messages, variables) in CONVERSATIONS.items():
        command = [PROGRAM, "tokenize", "--tokenizer", folder, "--messages", "-"]
        command += ["--template-variables", json.dumps(variables)]
        ours = subprocess.run(command, input=json.dumps(messages), capture_output=True, text=True)
        if theirs := applied(reference, None, messages, variables):
            assert json.loads(ours.stdout or "null") == theirs["ids"], (case, ours.stderr)
        else:
            assert ours.returncode == 1, case


@pytest.mark.parametrize("name", CHAT_MODELS)
def test_conversations_of_published_models(name):
    try:
        huggingface_hub.hf_hub_download(name, "tokenizer_config.json")
        folder = huggingface_hub.snapshot_download(name, allow_patterns=["token*", "special*", "*.jinja"])
    except OSError:
        pytest.skip("the hub does not give this model")
    assert_conversations_agree(folder)


@pytest.mark.parametrize("name", CHAT_MODELS.values())
@pytest.mark.parametrize("vocabulary", ["qwen.json", "mistral.json", "llama2.json"])
def test_their_templates_on_small_vocabularies(name, vocabulary, tmp_path):
    site = environment_with("templates")["PYTHONPATH"].split(os.pathsep)[0]
    template = Path(site, "trl", "chat_templates", f"{name}.jinja")
    tokenizer = transformers.PreTrainedTokenizerFast(
        tokenizer_file=str(Path(__file__).parents[1] / "text" / "data" / vocabulary),
        bos_token="<s>",
        eos_token="</s>",
    )
    specials = re.findall(r"<\|\w+\|>|<\w+_of_turn>|\[/?[A-Z_]+\]", template.read_text())
    specials += ["<|system|>", "<|user|>", "<|assistant|>"]
    # Phi-3's swallow the space after them.
    tokenizer.add_tokens([AddedToken(x, special=True, rstrip="phi" in name) for x in dict.fromkeys(specials)])
    tokenizer.save_pretrained(tmp_path)
    shutil.copy(template, tmp_path / "chat_template.jinja")
    assert_conversations_agree(tmp_path)
