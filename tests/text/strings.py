"""Seeded strings that are hard on tokenizers."""

import hashlib
import json
import random

WORDS = """the of and to in is that it was for on are as with his they at be this from have or by one had
not but what all were when we there can an your which their said if do will each about how up out
them then she many tokenizer HELLO World CamelCase snake_case
naïve Straße İstanbul ſ Привет мир γειά مرحبا שלום नमस्ते สวัสดี"""  # noqa: RUF001
SPACES = [
    " ",
    " ",
    " ",
    "  ",
    "    ",
    "\n",
    "\n\n",
    "\r\n",
    "\t",
    " \n ",
    *"\xa0\u3000\u2028\x85\u180e\x0b\x1c",
]
ENDINGS = ["'s", "'t", "'re", "'ve", "'m", "'ll", "'d", "'S", "'LL", "\u2019s", "'x", "''"]
MARKS = [
    *'.,!?;:-_()[]{}<>|/\\"#$%&*+=@^`~',
    "...",
    "->",
    "\u2581",
    "\u2026",
    "\u200b",
    "\ufeff",
    "\x7f",
    "\x01",
]
EMOJI = ["😀", "🎉", "👍🏽", "👨\u200d👩\u200d👧", "🇯🇵", "❤\ufe0f", "1\ufe0f\u20e3"]
COMPOSED = [
    "e\u0301",
    "\xe9",
    "a\u0323\u0308",
    "a\u0308\u0323",
    "\u1100\u1161\u11a8",
    "\ufb01",
    "\u212b",
    "\u0301",
]
SPECIAL = """<|im_start|> <|im_end|> <|endoftext|> <s> </s> <unk> <|begin_of_text|> <|eot_id|> <|im_ <0x41>
<mask> <pad> <tool> <tool_call> <|reserved_special_token_17|> <extra_7> <extra_1234>"""


def fragment(rng):
    def from_range(first, last):
        return "".join(chr(rng.randint(first, last)) for _ in range(rng.randint(1, 7)))

    kind = rng.random()
    if kind < 0.35:
        return rng.choice(["", " ", " "]) + rng.choice(WORDS.split())
    if kind < 0.8:
        return rng.choice(rng.choice([SPACES, SPACES, ENDINGS, MARKS, EMOJI, COMPOSED, SPECIAL.split()]))
    if kind < 0.85:
        return rng.choice(" \na1.") * rng.randint(2, 40)
    digits = [(0x30, 0x39), (0x30, 0x39), (0x660, 0x669), (0xBC, 0xBE), (0x2160, 0x216B), (0xFF10, 0xFF19)]
    scripts = [
        (0x4E00, 0x4E40),
        (0x4E00, 0x9FA5),
        (0x3041, 0x3096),
        (0xAC00, 0xD7A3),
        (0x21, 0x7E),
        (0xA1, 0x24F),
    ]
    return from_range(*rng.choice(digits + scripts))


def varied_strings(count=10_000, seed=0):
    rng = random.Random(seed)
    return ["".join(fragment(rng) for _ in range(rng.randint(0, 14))) for _ in range(count)]


def digests(token_lists):
    """One for each 500 strings, which tells where a difference lies."""
    blocks = [json.dumps(token_lists[at : at + 500]) for at in range(0, len(token_lists), 500)]
    return [hashlib.sha256(block.encode()).hexdigest()[:12] for block in blocks]
