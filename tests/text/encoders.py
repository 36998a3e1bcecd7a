"""What is compared with the tokenizers library: an encoder's inputs for texts and pairs, and decoding."""

import json

from tests.command import report

FIELDS = {"input_ids": "ids", "token_type_ids": "type_ids", "attention_mask": "attention_mask"}


def pairs_of(strings):
    return list(zip(strings, reversed(strings), strict=True))


def their_results(tokenizer, strings):
    """Leaves the tokenizer without truncation and padding."""
    if not tokenizer.padding:
        pad = next(filter(lambda name: tokenizer.token_to_id(name) is not None, ["[PAD]", "<pad>"]))
        tokenizer.enable_padding(pad_id=tokenizer.token_to_id(pad))
    batches = [tokenizer.encode_batch(items) for items in (strings, pairs_of(strings))]
    rows = [getattr(row, field) for batch in batches for field in FIELDS.values() for row in batch]
    tokenizer.no_padding()
    tokenizer.no_truncation()
    return rows + [
        tokenizer.decode(tokenizer.encode(text, add_special_tokens=False).ids[1:]) for text in strings
    ]


def our_results(path, strings):
    def batch(items, *options):
        return report("tokenize", "--tokenizer", path, "--batch", *options, stdin=json.dumps(items))

    batches = [batch(items, "--encoder") for items in (strings, pairs_of(strings))]
    rows = [row for each in batches for field in FIELDS for row in each[field]]
    return rows + batch([ids[1:] for ids in batch(strings)], "--decode")
