"""Finds the lines of a file that are closest in meaning to a query: search.py FOLDER FILE QUERY.

The folder holds a sentence encoder, such as Xenova/all-MiniLM-L6-v2: tokenizer.json and onnx/model.onnx.
"""

import sys
from pathlib import Path

import numpy as np
import sprat
from numpy.typing import NDArray


def embed(model: sprat.Model, tokenizer: sprat.Tokenizer, text: str) -> NDArray[np.float32]:
    """The mean of the tokens' vectors, with a length of 1. One text at a time needs no padding."""
    inputs = tokenizer(text, max_length=256, padding="longest")
    vectors = model.run({each.name: inputs[each.name] for each in model.inputs})[0]
    mean = vectors[0].mean(axis=0)
    return np.asarray(mean / np.linalg.norm(mean))


def main(folder: str, file: str, query: str) -> None:
    model, tokenizer = sprat.load(Path(folder, "onnx", "model.onnx")), sprat.Tokenizer(folder)
    lines = [line for line in Path(file).read_text(encoding="utf-8-sig").splitlines() if line.strip()]
    wanted = embed(model, tokenizer, query)
    scores = [float(embed(model, tokenizer, line) @ wanted) for line in lines]
    for score, line in sorted(zip(scores, lines, strict=True), reverse=True)[:5]:
        print(f"{score:.3f} {line}")


if __name__ == "__main__":
    main(*sys.argv[1:])
