"""Tokenizers against their own libraries, whose results make_tokenizers.py has recorded."""

import json
import subprocess
from pathlib import Path

import pytest

from tests.command import PROGRAM, report, sprat
from tests.text.encoders import our_results
from tests.text.strings import digests, varied_strings

DATA = Path(__file__).parent / "data"
DIGESTS = json.loads((DATA / "digests.json").read_text())
STRINGS = varied_strings()


def batch(tokenizer, items, *options):
    return report("tokenize", "--tokenizer", tokenizer, "--batch", *options, stdin=json.dumps(items))


def error_of(tokenizer, text="a"):
    return report("tokenize", "--tokenizer", tokenizer, status=1, stdin=text)["error"]


def edited(folder, edit):
    description = json.loads((DATA / "smol.json").read_text())
    edit(description)
    (folder / "tokenizer.json").write_text(json.dumps(description))
    return folder / "tokenizer.json"


@pytest.mark.parametrize("name", DIGESTS)
def test_ids_equal_the_librarys(name):
    assert digests(batch(DATA / name, STRINGS)) == DIGESTS[name]


@pytest.mark.parametrize(("name", "expected"), json.loads((DATA / "encoders.json").read_text()).items())
def test_an_encoders_inputs_equal_the_librarys(name, expected):
    assert digests(our_results(DATA / name, STRINGS[:500])) == expected


def test_a_length_is_given_in_place_of_the_files():
    def inputs(name, *options, status=0):
        arguments = ("tokenize", "--tokenizer", DATA / name, "--encoder", *options)
        return report(*arguments, stdin="a " * 100, status=status)

    for name in ("word_piece.json", "fallback.json"):
        assert inputs(name, "--max-length", 5)["attention_mask"] == [1] * 5
        assert inputs(name, "--max-length", 0)["attention_mask"] == [1] * 102
    assert "the 2 tokens" in inputs("word_piece.json", "--max-length", 1, status=1)["error"]["message"]
    assert "tokenizer.json" in inputs("unigram.model", status=1)["error"]["message"]


@pytest.mark.parametrize(
    "name", ["smol.json", "llama2.json", "tiktoken.model", "sentencepiece.model", "llama2c.bin"]
)
def test_decoding_restores_the_text(name):
    plain = [text for text in STRINGS[:1000] if "<" not in text and "\u2581" not in text]
    assert batch(DATA / name, batch(DATA / name, plain), "--decode") == plain


@pytest.mark.parametrize(
    "name",
    [
        "smol.json",
        "mistral.json",
        "tiktoken.model",
        "sentencepiece.model",
        "unigram.model",
        "llama2c.bin",
        "unigram.json",
    ],
)
def test_a_megabyte_without_spaces(name):
    """Quadratic time would take hours."""
    text = "theaaaa" * 150_000
    ids = sprat("tokenize", "--tokenizer", DATA / name, stdin=text).stdout
    assert len(ids) > 100_000
    assert sprat("tokenize", "--tokenizer", DATA / name, "--decode", stdin=ids).stdout == text


@pytest.mark.parametrize("name", ["smol.json", "tiktoken.model"])
def test_the_name_a_byte_order_mark_and_line_ends_do_not_matter(name, tmp_path):
    (tmp_path / "x.bin").write_bytes(
        b"\xef\xbb\xbf" + (DATA / name).read_bytes().replace(b"\n", b"\r\n") + b"\r\n"
    )
    assert batch(tmp_path / "x.bin", STRINGS[:20]) == batch(DATA / name, STRINGS[:20])


def test_thousands_of_added_tokens(tmp_path):
    extra = [{"id": 320 + i, "content": f"<extra_{i}>", "special": True} for i in range(8000)]
    tokenizer = edited(tmp_path, lambda description: description["added_tokens"].extend(extra))
    assert batch(tokenizer, ["<extra_7999><extra_7><extra_79>"]) == [[8319, 327, 399]]


@pytest.mark.parametrize(
    ("edit", "word"),
    [
        (lambda file: file["model"].update(type="WordLevel"), "WordLevel"),
        (lambda file: file["model"].update(dropout=0.1), "dropout"),
        (lambda file: file["model"].update(end_of_word_suffix="</w>"), "end_of_word_suffix"),
        (lambda file: file.update(normalizer={"type": "ByteLevel"}), "ByteLevel"),
        (lambda file: file.update(pre_tokenizer={"type": "UnicodeScripts"}), "UnicodeScripts"),
        (lambda file: file.update(decoder={"type": "CTC"}), "CTC"),
        (lambda file: file["added_tokens"][0].update(single_word=True), "single_word"),
    ],
)
def test_what_is_not_supported_is_an_error(edit, word, tmp_path):
    error = error_of(edited(tmp_path, edit))
    assert error["code"] == "unsupported"
    assert word in error["message"]


@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        (lambda model: model["vocab"].update(a=1.5), "no whole number"),
        (lambda model: model["vocab"].update(a=[1]), "no whole number"),
        (lambda model: model["vocab"].update(a=2**64 - 1), "is not from 0 to"),
        (lambda model: model.update(vocab=[]), "no table of tokens"),
        (lambda model: model.update(type="Unigram"), "no list of tokens with scores"),
        (
            lambda model: model.update(type="Unigram", vocab=[["a", 0], ["b"]]),
            "token 1 is no spelling with a score",
        ),
        (
            lambda model: model.update(type="Unigram", vocab=[["a", 0]], unk_id=1),
            "unknown token does not exist",
        ),
        (lambda model: model.update(merges={}), "no list"),
        (lambda model: model.update(merges=["a b", "ab"]), "merge 1 is no pair"),
        (lambda model: model.update(merges=[["a"], ["a", "b", "c"]]), "merge 0 is no pair"),
        (lambda model: model.update(merges=[["a", "b", "c"]]), "merge 0 is no pair"),
        (lambda model: model.update(merges=[["a", ["b"]]]), "merge 0 is no pair"),
        (
            lambda model: model.update(merges=[["a", "unheard"]]),
            "'unheard' is used, but not in the vocabulary",
        ),
    ],
)
def test_a_damaged_vocabulary_or_merge_is_named(edit, cause, tmp_path):
    assert cause in error_of(edited(tmp_path, lambda file: edit(file["model"])))["message"]


@pytest.mark.parametrize(
    ("model", "cause"),
    [
        ('"vocab": {"a": 0, "a": 1}, "merges": []', "'a' has two ids"),
        ('"vocab": {"a": 0}, "merges": [], "vocab": {"b": 1}', "'vocab' is given twice"),
    ],
)
def test_what_is_said_twice_is_an_error(model, cause, tmp_path):
    (tmp_path / "tokenizer.json").write_text(f'{{"model": {{{model}}}}}')
    assert cause in error_of(tmp_path / "tokenizer.json")["message"]


def test_the_order_of_keys_and_lists_of_the_same_name_do_not_matter(tmp_path):
    def shuffle(file):
        file["model"] = dict(reversed(file["model"].items())) | {"notes": {"vocab": {"a": 7}, "merges": [1]}}
        file["notes"] = {"vocab": {"a": 7}, "model": {"merges": [1]}}

    assert digests(batch(edited(tmp_path, shuffle), STRINGS)) == DIGESTS["smol.json"]


@pytest.mark.parametrize("name", ["smol.json", "tiktoken.model", "sentencepiece.model", "llama2c.bin"])
def test_a_cut_off_file_is_an_error(name, tmp_path):
    (tmp_path / name).write_bytes((DATA / name).read_bytes()[:1001])
    assert name in error_of(tmp_path / name)["message"]


def test_other_files_and_other_encodings_are_errors():
    assert (
        error_of(DATA / "no_cache.pte")["code"] == error_of(DATA / "digests.json")["code"] == "unknown_format"
    )
    command = [PROGRAM, "tokenize", "--tokenizer", DATA / "smol.json"]
    result = subprocess.run(command, input=b"caf\xe9", capture_output=True)
    assert (result.returncode, result.stdout) == (1, b"")
    assert b"not UTF-8, from byte 3" in result.stderr
