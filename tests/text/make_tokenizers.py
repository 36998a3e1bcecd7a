"""Train small tokenizers of every kind, and record what their own libraries make of strings.py.

Run in the oracles' environment: python -m tests.text.make_tokenizers
"""

import base64
import io
import json
import struct
import tempfile
from pathlib import Path

import sentencepiece
import tiktoken
from pytorch_tokenizers import CppLlama2cTokenizer
from sentencepiece.sentencepiece_model_pb2 import ModelProto
from tokenizers import (
    AddedToken,
    Regex,
    Tokenizer,
    decoders,
    models,
    normalizers,
    pre_tokenizers,
    processors,
    trainers,
)
from transformers.convert_slow_tokenizer import bytes_to_unicode

from tests.text.encoders import their_results
from tests.text.strings import digests, varied_strings

DATA = Path(__file__).parent / "data"
CORPUS = varied_strings(2000, seed=1)
LLAMA3_PATTERN = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+"
    r"|\s+(?!\S)|\s+"
)
LLAMA3_SPECIALS = ["begin_of_text", "end_of_text", "reserved_special_token_0", "reserved_special_token_1"]
LLAMA3_SPECIALS += [
    "finetune_right_pad_id",
    "step_id",
    "start_header_id",
    "end_header_id",
    "eom_id",
    "eot_id",
]
LLAMA3_SPECIALS += ["python_tag", *(f"reserved_special_token_{i}" for i in range(2, 247))]
AS_LLAMA_2 = {"model_type": "bpe", "vocab_size": 1400, "byte_fallback": True, "character_coverage": 0.98}
AS_LLAMA_2 |= {"normalization_rule_name": "identity", "remove_extra_whitespaces": False}


def byte_level(size, steps, **options):
    tokenizer = Tokenizer(models.BPE(**options))
    tokenizer.pre_tokenizer, tokenizer.decoder = pre_tokenizers.Sequence(steps), decoders.ByteLevel()
    specials, alphabet = ["<|endoftext|>", "<|im_start|>", "<|im_end|>"], pre_tokenizers.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(vocab_size=size, special_tokens=specials, initial_alphabet=alphabet)
    tokenizer.train_from_iterator(CORPUS, trainer)
    return tokenizer


def marked_spaces(byte_fallback):
    """As Llama 2's and Mistral's, but for how the spaces are marked."""
    trained = Tokenizer(models.BPE())
    trained.pre_tokenizer = pre_tokenizers.Metaspace()
    reserved = ["<unk>", "<s>", "</s>", *(f"<0x{byte:02X}>" for byte in range(256))]
    trainer = trainers.BpeTrainer(vocab_size=700, special_tokens=reserved, limit_alphabet=120)
    trained.train_from_iterator(CORPUS, trainer)
    model = json.loads(trained.to_str())["model"]
    options = {"unk_token": "<unk>", "fuse_unk": True, "byte_fallback": byte_fallback}
    tokenizer = Tokenizer(models.BPE(model["vocab"], list(map(tuple, model["merges"])), **options))
    tokenizer.add_special_tokens(reserved[:3])
    steps = [
        decoders.Replace("\u2581", " "),
        decoders.ByteFallback(),
        decoders.Fuse(),
        decoders.Strip(" ", 1),
    ]
    tokenizer.decoder = decoders.Sequence(steps)
    return tokenizer


def hugging_face_tokenizers():
    unsplit = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    smol = byte_level(320, [pre_tokenizers.Digits(True), pre_tokenizers.ByteLevel(add_prefix_space=False)])
    qwen = byte_level(
        800, [pre_tokenizers.Split(Regex(LLAMA3_PATTERN), "isolated"), unsplit], ignore_merges=True
    )
    qwen.normalizer = normalizers.NFC()
    qwen.add_tokens(["<tool>", "<tool_call>", "e\u0301", *(f"<extra_{i}>" for i in range(20))])
    qwen.add_special_tokens([AddedToken("<mask>", lstrip=True), AddedToken("<pad>", rstrip=True)])
    steps = [pre_tokenizers.Punctuation("contiguous"), pre_tokenizers.Digits(False)]
    steps += [
        pre_tokenizers.Split("\n", "merged_with_previous"),
        pre_tokenizers.Split(Regex(r"[^\t]+"), "removed", True),
    ]
    falcon = byte_level(600, [*steps, pre_tokenizers.ByteLevel(add_prefix_space=True)])
    falcon.normalizer = normalizers.NFKC()
    llama2, mistral, unknowns = marked_spaces(True), marked_spaces(True), marked_spaces(False)
    llama2.normalizer = normalizers.Sequence(
        [normalizers.Prepend("\u2581"), normalizers.Replace(" ", "\u2581")]
    )
    mistral.pre_tokenizer = pre_tokenizers.Metaspace(prepend_scheme="first", split=False)
    unknowns.pre_tokenizer, unknowns.decoder = pre_tokenizers.Metaspace(), decoders.Metaspace()
    return {
        "smol": smol,
        "qwen": qwen,
        "falcon": falcon,
        "llama2": llama2,
        "mistral": mistral,
        "unknowns": unknowns,
    }


def encoder_tokenizers():
    """As BERT's, T5's and XLM-R's. The rules of normalization are those of unigram.model."""
    word_piece = Tokenizer(models.WordPiece(unk_token="[UNK]", max_input_chars_per_word=30))
    word_piece.normalizer, word_piece.decoder = normalizers.BertNormalizer(), decoders.WordPiece()
    word_piece.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    specials = ["[UNK]", "[PAD]", "[CLS]", "[SEP]"]
    trainer = trainers.WordPieceTrainer(vocab_size=600, special_tokens=specials, limit_alphabet=150)
    word_piece.train_from_iterator(CORPUS, trainer)
    word_piece.post_processor = processors.BertProcessing(("[SEP]", 3), ("[CLS]", 2))
    word_piece.enable_truncation(21)

    source = ModelProto.FromString((DATA / "unigram.model").read_bytes())
    scored = [(each.piece, each.score) for each in source.pieces]
    unigram = Tokenizer(models.Unigram(scored, 0))
    rules = normalizers.Precompiled(source.normalizer_spec.precompiled_charsmap)
    unigram.normalizer = normalizers.Sequence([rules, normalizers.Replace(Regex(" {2,}"), " ")])
    unigram.pre_tokenizer, unigram.decoder = pre_tokenizers.Metaspace(), decoders.Metaspace()
    unigram.add_special_tokens(["<unk>", "<s>", "</s>", "<pad>"])
    unigram.post_processor = processors.TemplateProcessing(
        single="$A </s>", pair="<s> $A </s> $B:1 </s>:1", special_tokens=[("<s>", 1), ("</s>", 2)]
    )
    unigram.enable_truncation(30, direction="left")
    unigram.enable_padding(
        direction="left", pad_id=unigram.token_to_id("<pad>"), pad_type_id=1, pad_to_multiple_of=8
    )

    fallback = Tokenizer(models.Unigram(scored[:300] + [(f"<0x{i:02X}>", 0.0) for i in range(240)], 0, True))
    steps = [normalizers.Nmt(), normalizers.NFKD(), normalizers.StripAccents(), normalizers.Lowercase()]
    fallback.normalizer = normalizers.Sequence([*steps, normalizers.Strip()])
    fallback.pre_tokenizer = pre_tokenizers.Sequence(
        [pre_tokenizers.CharDelimiterSplit("_"), pre_tokenizers.Whitespace()]
    )
    fallback.post_processor = processors.RobertaProcessing(("</s>", 2), ("<s>", 1))
    fallback.enable_truncation(40)
    fallback.enable_padding(length=48)
    return {"word_piece": word_piece, "unigram": unigram, "fallback": fallback}


def record_encoders(strings, expected):
    results = {}
    for name, tokenizer in encoder_tokenizers().items():
        tokenizer.save(str(DATA / f"{name}.json"), pretty=False)
        results[f"{name}.json"] = digests(their_results(tokenizer, strings[:500]))
        expected[f"{name}.json"] = [
            each.ids for each in tokenizer.encode_batch(strings, add_special_tokens=False)
        ]
    (DATA / "encoders.json").write_text(json.dumps(results) + "\n")


def write_tiktoken(path, source):
    byte_of = {letter: byte for byte, letter in bytes_to_unicode().items()}
    vocabulary = json.loads(source.to_str())["model"]["vocab"]
    spellings = [bytes(map(byte_of.get, each)) for each in sorted(vocabulary, key=vocabulary.get)[3:]]
    ranks = {spelling: rank for rank, spelling in enumerate(spellings)}
    path.write_bytes(b"".join(b"%s %d\n" % (base64.b64encode(key), rank) for key, rank in ranks.items()))
    specials = {f"<|{name}|>": len(ranks) + i for i, name in enumerate(LLAMA3_SPECIALS)}
    encoding = tiktoken.Encoding(
        "test", pat_str=LLAMA3_PATTERN, mergeable_ranks=ranks, special_tokens=specials
    )
    return lambda text: encoding.encode(text, allowed_special="all")


def write_sentencepiece(path, unused=(), **options):
    trained = io.BytesIO()
    train = sentencepiece.SentencePieceTrainer.train
    train(sentence_iterator=iter(CORPUS), model_writer=trained, minloglevel=2, **options)
    model = ModelProto.FromString(trained.getvalue())
    for token in unused:
        model.pieces[token].type = ModelProto.SentencePiece.UNUSED
    model.normalizer_spec.ClearField("normalization_rule_tsv")
    path.write_bytes(model.SerializeToString())
    return sentencepiece.SentencePieceProcessor(model_file=str(path))


def write_other_sentencepieces():
    """With what Llama's lacks: rules, squeezed spaces, unknown tokens, the user's pieces and unused ones."""
    rules = ["9\t20", "A\t20", "A0\t20", "3000\t20", "200B\t", "FB01\t66 69", "65 301\tE9", "2026\t20 2E 20"]
    rules += ["61 323\t1EA1", "61 323 308\t41", "3C\t28"]
    with tempfile.NamedTemporaryFile("w") as table:
        print(*rules, sep="\n", file=table, flush=True)
        options = {"vocab_size": 1100, "character_coverage": 0.98, "normalization_rule_tsv": table.name}
        options |= {
            "user_defined_symbols": ["<tool>", "<tool_call>", "->", "..."],
            "unused": range(20, 200, 7),
        }
        kinds = {
            "unigram.model": {},
            "suffix.model": {"model_type": "bpe", "treat_whitespace_as_suffix": True},
        }
        return [
            (name, write_sentencepiece(DATA / name, **options, **kind).encode) for name, kind in kinds.items()
        ]


def write_llama2c(path, source):
    spellings = [source.id_to_piece(i).replace("\u2581", " ").encode() for i in range(source.vocab_size())]
    header = struct.pack("<4I", len(spellings), 1, 2, max(map(len, spellings)))
    entries = [struct.pack("<fI", source.get_score(i), len(each)) + each for i, each in enumerate(spellings)]
    path.write_bytes(header + b"".join(entries))
    reference = CppLlama2cTokenizer()
    reference.load(str(path))
    return lambda text: reference.encode(text, 0, 0) if text else []


def main():
    strings, expected = varied_strings(), {}
    tokenizers = hugging_face_tokenizers()
    for name, tokenizer in tokenizers.items():
        tokenizer.save(str(DATA / f"{name}.json"), pretty=False)
        expected[f"{name}.json"] = [tokenizer.encode(text, add_special_tokens=False).ids for text in strings]
    pieces = write_sentencepiece(DATA / "sentencepiece.model", **AS_LLAMA_2)
    for name, encode in [
        ("tiktoken.model", write_tiktoken(DATA / "tiktoken.model", tokenizers["qwen"])),
        ("sentencepiece.model", pieces.encode),
        ("llama2c.bin", write_llama2c(DATA / "llama2c.bin", pieces)),
        *write_other_sentencepieces(),
    ]:
        expected[name] = [encode(text) for text in strings]
    record_encoders(strings, expected)
    (DATA / "digests.json").write_text(
        json.dumps({name: digests(ids) for name, ids in expected.items()}) + "\n"
    )


if __name__ == "__main__":
    main()
