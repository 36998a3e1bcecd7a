"""Chat templates against what make_chats.py recorded from transformers, and conversations with a model."""

import json
import os
import pty
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.command import PROGRAM, report, sprat
from tests.text.conversations import CONVERSATIONS, TEMPLATES, turns

DATA = Path(__file__).parent / "data"
RECORDED = json.loads((DATA / "chats.json").read_text())
NAMED_TOKENS = {"bos_token": "<|endoftext|>", "eos_token": {"content": "<|im_end|>"}}
MODEL = DATA / "decoders" / "optimum_llama" / "model.onnx"
GREEDY = ("--temperature", 0, "--ignore-end", "--max-tokens", 4, "--threads", 1)


def folder_with(folder, template, tokenizer="qwen.json"):
    shutil.copy(DATA / tokenizer, folder / "tokenizer.json")
    (folder / "tokenizer_config.json").write_text(json.dumps(NAMED_TOKENS | {"chat_template": template}))
    return folder


def tokenize(tokenizer, messages, *options):
    arguments = ("tokenize", "--tokenizer", tokenizer, "--messages", "-", *options)
    return report(*arguments, stdin=json.dumps(messages), status=None)


def plain_ids(tokenizer, text):
    return report("tokenize", "--tokenizer", tokenizer, stdin=text)


@pytest.mark.parametrize("name", TEMPLATES)
def test_text_and_ids_are_transformers(name, tmp_path):
    folder_with(tmp_path, TEMPLATES[name])
    for case, expected in RECORDED[name].items():
        messages, variables = CONVERSATIONS[case]
        options = ("--template-variables", json.dumps(variables))
        text, ids = tokenize(tmp_path, messages, *options, "--render"), tokenize(tmp_path, messages, *options)
        if expected:
            assert {"text": text, "ids": ids} == expected, case
        else:
            assert "tokenizer_config.json: line " in ids["error"]["message"], case


def test_where_templates_are_found(tmp_path):
    def chosen(*options):
        return tokenize(tmp_path, turns("x"), "--render", *options)

    folder_with(tmp_path, None)
    assert chosen() == "<|im_start|>user\nx<|im_end|>\n<|im_start|>assistant\n"
    (tmp_path / "chat_template.json").write_text('{"chat_template": "processor"}')
    assert chosen() == "processor"
    folder_with(tmp_path, [{"name": name, "template": name} for name in ("default", "tool_use", "rag")])
    assert (chosen(), chosen("--chat-template", "rag")) == ("default", "rag")
    assert chosen("--template-variables", '{"tools": []}') == "tool_use"
    assert "has: default, rag, tool_use" in chosen("--chat-template", "other")["error"]["message"]
    (tmp_path / "chat_template.jinja").write_bytes(b"\xef\xbb\xbf{% if true %}\r\nown\r\n{% endif %}\r\n")
    (tmp_path / "additional_chat_templates").mkdir()
    (tmp_path / "additional_chat_templates" / "rag.jinja").write_text("{{ add_generation_prompt }}")
    assert (chosen(), chosen("--chat-template", "rag", "--no-generation-prompt")) == ("own\n", "False")
    assert chosen("--chat-template", tmp_path / "additional_chat_templates" / "rag.jinja") == "True"
    assert chosen("--chat-format", "chatml", "--system", "s").startswith("<|im_start|>system\ns")


def test_a_damaged_file_stops_only_conversations(tmp_path):
    (folder_with(tmp_path, None) / "tokenizer_config.json").write_text('{"chat_template": "')
    assert plain_ids(tmp_path, "a") == plain_ids(DATA / "qwen.json", "a")
    assert "tokenizer_config.json" in tokenize(tmp_path, turns("a"))["error"]["message"]


ECHOES = [
    "{{ m.content }}",
    "{{ (m.content | trim | upper | lower).split('x')[0][::-1][::-1].replace('y', '') ~ '' }}",
    "{% set kept %}{% for letter in m.content %}{{ letter }}{% endfor %}{% endset %}{{ kept }}",
    "{{ m | tojson }}{{ m }}{{ note }}{{ [m.content] | join }}",
    "{{ '<' + m.content[1:] }}{{ m.content[:-1] }}>",
    "{{ m.role }}",
]


@pytest.mark.parametrize(
    ("tokenizer", "special", "token"),
    [
        ("qwen.json", "<|im_end|>", 2),
        ("mistral.json", "</s>", 2),
        ("unigram.json", "</s>", 2),
        ("sentencepiece.model", "</s>", 2),
    ],
)
def test_a_message_never_becomes_a_special_token(tokenizer, special, token, tmp_path):
    for echo in ECHOES:
        folder_with(tmp_path, f"{special}{{% set m = messages[0] %}}{echo}{special}", tokenizer)
        variables = ("--template-variables", json.dumps({"note": special}))
        ids = tokenize(tmp_path, [{"role": special, "content": special}], *variables)
        assert [at for at, each in enumerate(ids) if each == token] == [0, len(ids) - 1], echo


def test_nor_one_that_is_spelled_in_normal_form(tmp_path):
    folder_with(tmp_path, "<|im_end|>{{ messages[0].content }}<|im_end|>")
    file = json.loads((DATA / "falcon.json").read_text())
    for added in file["added_tokens"]:
        added["normalized"] = True
    (tmp_path / "tokenizer.json").write_text(json.dumps(file))
    assert tokenize(tmp_path, turns("a b")) == plain_ids(tmp_path, "<|im_end|>a b<|im_end|>")
    for text in ("<|im_end|>", "\uff1c|im_end|\uff1e"):
        assert plain_ids(tmp_path, text) == [2]
        assert tokenize(tmp_path, turns(text)).count(2) == 2


@pytest.mark.parametrize(
    ("template", "code", "words"),
    [
        ("\n{% include 'x' %}", "unsupported", "line 2: the tag 'include'"),
        ("\n\n{{ 'a' | wordwrap }}", "unsupported", "line 3: the filter 'wordwrap'"),
        ("{{ 'a'.zfill(3) }}", "unsupported", "method 'zfill'"),
        ("{{ 1 is callable }}", "unsupported", "test 'callable'"),
        ("{{ lipsum() }}", "unsupported", "function 'lipsum'"),
        ("{{ '%s' % 1 }}", "unsupported", "%"),
        ("{{ messages.append(1) }}", "unsupported", "method 'append'"),
        ("{{ raise_exception('No fish') }}", "invalid_input", "No fish"),
        ("{{ nobody.name }}", "invalid_input", "'nobody'"),
        ("{% if true %}", "invalid_model", "'endif' is needed"),
        ("{{ 'a }}", "invalid_model", "string does not end"),
        (
            "{% for i in range(9999) %}{% for j in range(9999) %}{% endfor %}{% endfor %}",
            "limit_exceeded",
            "steps",
        ),
        ("{% macro f() %}{{ f() }}{% endmacro %}{{ f() }}", "limit_exceeded", "too deeply"),
        ("{{ " + "(" * 5000 + " }}", "limit_exceeded", "too deeply"),
        ("{{ 1" + " + 1" * 5000 + " }}", "limit_exceeded", "too deeply"),
        ("{{ 'ab' * 10 ** 12 }}", "limit_exceeded", "too large"),
        (
            "{% set n = namespace(x=1) %}{% for i in range(99) %}{% set n.x = [n.x, n.x] %}{% endfor %}",
            "limit_exceeded",
            "too large",
        ),
    ],
    ids=lambda value: value[:24],
)
def test_what_a_template_cannot_do_is_an_error(template, code, words, tmp_path):
    error = tokenize(folder_with(tmp_path, template), turns("a"))["error"]
    assert (error["code"], words in error["message"]) == (code, True), error


@pytest.mark.parametrize(
    ("messages", "words"),
    [
        ({}, "JSON list"),
        ([], "no messages"),
        ([*turns("a"), {"role": "user"}], "message 2"),
        (["a"], "message 1"),
    ],
)
def test_bad_messages_are_explained(messages, words):
    assert words in tokenize(DATA / "qwen.json", messages)["error"]["message"]


def answer(tokenizer, messages, *options):
    arguments = ("generate", MODEL, "--tokenizer", tokenizer, *GREEDY, "--messages", "-", *options)
    return report(*arguments, stdin=json.dumps(messages), status=None)


def converse(tokenizer, lines, *options):
    arguments = ("generate", MODEL, "--tokenizer", tokenizer, *GREEDY, "--interactive", "--json", *options)
    return [json.loads(line) for line in sprat(*arguments, stdin=lines, status=None).stdout.splitlines()]


@pytest.mark.parametrize("name", ["default_system", "thinking"])
def test_each_turn_reads_only_what_is_new_and_answers_as_a_whole_conversation_would(name, tmp_path):
    folder_with(tmp_path, TEMPLATES[name], "smol.json")
    questions = ["one", "two</think>2", "three"]
    *results, anew = converse(tmp_path, "\r\n".join([*questions, "", "/new", "one", "/quit", "unheard"]))
    said, before = [], []
    for question, result in zip(questions, results, strict=True):
        messages = turns(*said, question)
        assert result["tokens"] == answer(tmp_path, messages)["tokens"]
        prompt = tokenize(tmp_path, messages)
        assert result["cached_tokens"] == max(n for n in range(len(prompt)) if before[:n] == prompt[:n])
        said, before = [*said, question, result["text"]], prompt + result["tokens"][:-1]
    assert results[1]["cached_tokens"] >= results[0]["prompt_tokens"]
    assert anew["tokens"] == results[0]["tokens"]


def test_a_full_context_is_said_or_loses_its_oldest_turns():
    tokenizer, messages = DATA / "smol.json", turns(*"1234567890123456789", system="9")
    assert "--drop-oldest" in answer(tokenizer, messages)["error"]["message"]
    result = answer(tokenizer, messages, "--drop-oldest")
    kept = messages[:1] + messages[1 + result["dropped_messages"] :]
    assert (kept[1]["role"], result["tokens"]) == ("user", answer(tokenizer, kept)["tokens"])
    assert 100 < result["prompt_tokens"] <= 196
    assert (
        "last turn alone"
        in answer(tokenizer, turns("a", "b", "1" * 200), "--drop-oldest")["error"]["message"]
    )

    results = converse(tokenizer, "1\n" * 30, "--drop-oldest", "--context", 400)
    assert [each["stop"] for each in results] == ["max_tokens"] * 30
    assert 1 < len({each["dropped_messages"] for each in results}) < 15


def test_a_terminal_gets_a_conversation_that_outlasts_an_error():
    ours, theirs = pty.openpty()
    os.write(ours, b"1" * 300 + b"\nHi\\\nthere\n\x04")
    command = [PROGRAM, "generate", MODEL, "--tokenizer", DATA / "smol.json", *map(str, GREEDY)]
    result = subprocess.run(command, stdin=theirs, capture_output=True, timeout=60)
    os.close(ours)
    os.close(theirs)
    assert (result.returncode, b"context is full" in result.stderr) == (0, True)
    assert result.stdout.decode() == answer(DATA / "smol.json", turns("Hi\nthere"))["text"] + "\n"
    assert "--prompt" in sprat(*command[1:], stdin="", status=2).stderr
