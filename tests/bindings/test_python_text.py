"""sprat.Tokenizer and sprat.Generator, against what tests/text has recorded from other libraries."""

import json
import os
import pickle
import shutil
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import sprat

from tests.command import PROGRAM, ROOT, report
from tests.text.conversations import CONVERSATIONS, TEMPLATES, turns
from tests.text.encoders import pairs_of
from tests.text.strings import digests, varied_strings

DATA = ROOT / "tests" / "text" / "data"
MODEL = DATA / "decoders" / "builder_llama" / "model.onnx"
CASES = json.loads(MODEL.with_name("tokens.json").read_text())
GREEDY = {"temperature": 0, "ignore_end": True, "max_tokens": 24}


@pytest.fixture
def generator():
    return sprat.Generator(MODEL, DATA / "smol.json", threads=1)


def test_a_tokenizer_from_a_path_its_content_or_a_pickle():
    strings, path = varied_strings(500), DATA / "word_piece.json"
    expected = json.loads((DATA / "digests.json").read_text())[path.name][:1]
    for tokenizer in map(sprat.Tokenizer, (path, str(path), path.read_bytes())):
        assert digests([*map(pickle.loads(pickle.dumps(tokenizer)).encode, strings)]) == expected
    smol = sprat.Tokenizer(DATA / "smol.json")
    assert (len(smol), smol.format, smol.end_tokens) == (320, "huggingface", [0, 2])
    assert smol.decode(np.array(smol.encode("a<|im_end|>\u4e16"))) == "a\u4e16"
    assert smol.decode(smol.encode("<|im_end|>", specials=False)) == "<|im_end|>"


def test_an_encoders_inputs_are_arrays():
    strings, tokenizer = varied_strings(500), sprat.Tokenizer(DATA / "word_piece.json")
    batches = [tokenizer(strings), tokenizer(*zip(*pairs_of(strings), strict=True))]
    rows = [row for batch in batches for array in batch.values() for row in array.tolist()]
    assert digests(rows) == json.loads((DATA / "encoders.json").read_text())["word_piece.json"][:-1]
    assert tokenizer("a", max_length=5, padding="max_length")["attention_mask"].tolist() == [[1, 1, 1, 0, 0]]
    assert tokenizer([])["input_ids"].shape == (0, 0)


def test_a_conversation_in_a_template():
    tokenizer, (messages, variables) = sprat.Tokenizer(DATA / "qwen.json"), CONVERSATIONS["tools"]
    options = {"template": TEMPLATES["tools"], "variables": variables}
    ours = {
        "text": tokenizer.render_chat(messages, **options),
        "ids": tokenizer.encode_chat(messages, **options),
    }
    assert ours == json.loads((DATA / "chats.json").read_text())["tools"]["tools"]


def test_it_loads_once_and_streams(tmp_path):
    shutil.copytree(MODEL.parent, tmp_path / "model")
    shutil.copy(DATA / "smol.json", tmp_path / "model" / "tokenizer.json")
    generator = sprat.Generator(sprat.load(tmp_path / "model" / "model.onnx", threads=1))
    shutil.rmtree(tmp_path / "model")
    assert generator.context_length == 200
    for case in CASES:
        stream = generator.stream(case["prompt"], **GREEDY)
        first = next(stream)
        assert (stream.result.stop, len(stream.result.tokens) < 24) == ("cancelled", True)
        assert first + "".join(stream) == stream.result.text
        assert (stream.result.tokens, stream.result.stop) == (case["greedy"], "max_tokens")
        ids = np.array(generator.tokenizer.encode(case["prompt"]))
        again = generator.generate(ids, repetition_penalty=1.5, **GREEDY)
        assert (again.tokens, again.cached_tokens) == (case["penalized"], len(ids) - 1)


def test_messages_keep_the_cache(generator):
    first = generator.generate(turns("Hi"), **GREEDY)
    messages = turns("Hi", first.text, "And?")
    second = generator.generate(messages, **GREEDY)
    assert second.cached_tokens >= first.prompt_tokens
    alone = sprat.generate(MODEL, DATA / "smol.json", "And?", messages=messages[:2], **GREEDY)
    assert (second.tokens, second.prompt_tokens) == (alone["tokens"], alone["prompt_tokens"])
    generator.clear_cache()
    assert generator.generate(messages, **GREEDY).cached_tokens == 0
    assert generator.generate(turns(*"1" * 41), drop_oldest=True).dropped_messages > 0


def test_the_chat_example_answers_as_the_command_does(tmp_path):
    shutil.copytree(MODEL.parent, tmp_path, dirs_exist_ok=True)
    shutil.copy(DATA / "smol.json", tmp_path / "tokenizer.json")
    commands = (
        [sys.executable, ROOT / "examples" / "python" / "chat.py"],
        [PROGRAM, "generate", "--interactive", "--temperature=0", "--max-tokens=256", "--drop-oldest"],
    )
    ours, expected = (
        subprocess.check_output([*each, tmp_path / "model.onnx"], input=b"Hi\nSo?\n") for each in commands
    )
    assert ours == expected != b"\n\n"


def test_sampling_is_the_commands(generator):
    options = {"seed": 3, "temperature": 1.5, "top_k": 30, "top_p": 0.95, "min_p": 0.1, "max_tokens": 30}
    flags = [f"--{key.replace('_', '-')}={value}" for key, value in options.items()]
    expected = report("generate", MODEL, "--tokenizer", DATA / "smol.json", "--prompt", "a", *flags)["tokens"]
    assert generator.generate("a", **options).tokens == expected
    assert generator.generate("a", stop_tokens=expected[:1], **options).tokens == expected[:1]


def test_a_signal_stops_it_and_it_goes_on(generator):
    """The timer counts this process's own time, and the work would never end without it."""
    before = signal.signal(signal.SIGVTALRM, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            signal.setitimer(signal.ITIMER_VIRTUAL, 0.05)
            while True:
                generator.generate("a", ignore_end=True)
    finally:
        signal.signal(signal.SIGVTALRM, before)
    assert generator.generate(CASES[0]["prompt"], **GREEDY).tokens == CASES[0]["greedy"]


def test_threads_take_turns_and_an_old_stream_says_that_it_is_over(generator):
    old = generator.stream("a")
    with ThreadPoolExecutor(4) as pool:
        results = pool.map(lambda case: generator.generate(case["prompt"], **GREEDY).tokens, CASES * 3)
    assert list(results) == [case["greedy"] for case in CASES * 3]
    with pytest.raises(sprat.Error, match="another text"):
        next(old)


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_can_generate():
    generator = sprat.Generator(MODEL, DATA / "smol.json", threads=2)
    generator.generate("a", **GREEDY)
    if (child := os.fork()) == 0:
        try:
            os._exit(generator.generate(CASES[0]["prompt"], **GREEDY).tokens != CASES[0]["greedy"])
        finally:
            os._exit(2)
    assert os.waitpid(child, 0)[1] == 0


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda it: it.generate("a", top_k="many"), "top_k cannot be 'many'"),
        (lambda it: it.generate("a", min_p=2), "min-p"),
        (lambda it: it.generate("a", repetition_penalty=0), "repetition penalty"),
        (lambda it: it.generate([5000]), "out of range"),
        (lambda it: it.generate([]), "no tokens"),
        (lambda it: it.generate(["a"]), "message 1"),
        (lambda it: it.generate([{"role": "user", "content": object()}]), "plain data"),
        (lambda it: it.generate("a\ud800"), "not UTF-8, from byte 1"),
        (lambda it: it.tokenizer(["a"], ["b", "c"]), "1 texts and 2"),
        (lambda it: it.tokenizer.decode([1.5]), "list of ids"),
        (lambda it: sprat.Generator(MODEL.read_bytes()), "no tokenizer"),
    ],
)
def test_misuse_is_an_error(generator, call, words):
    with pytest.raises(sprat.Error, match=words):
        call(generator)
