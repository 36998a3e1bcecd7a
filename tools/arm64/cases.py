"""What the arm64 race runs: a .pte, and the inputs of one call."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tools.zoo import Network, Precision, ensure_pte, zoo_folder

Case = tuple[Path, list[NDArray[Any]]]
SENTENCE_TOKENS = 32


def classifier(name: str, precision: Precision) -> Case:
    model = ensure_pte(Network(name), precision)
    return model, [np.load(f"{model}.npz")["input0"]]


def tokens(count: int) -> NDArray[np.int64]:
    return np.random.default_rng(0).integers(1000, 20000, (1, count))


def minilm() -> Case:
    """all-MiniLM-L6-v2, dynamically quantized for XNNPACK."""
    model = zoo_folder() / "minilm_int8.pte"
    inputs = [tokens(SENTENCE_TOKENS), np.ones((1, SENTENCE_TOKENS), np.int64)]
    if not model.exists():
        import torch
        import transformers

        from tools.export import export_pte, save_case

        name = "sentence-transformers/all-MiniLM-L6-v2"
        encoder = transformers.AutoModel.from_pretrained(name, add_pooling_layer=False, return_dict=False)
        example = tuple(map(torch.from_numpy, inputs))
        save_case(model, export_pte(encoder.eval(), example, "dynamic"), example)
    return model, inputs


def smollm2(count: int, position: int) -> Case:
    from tools.llama import ensure_smollm2

    return ensure_smollm2("8da4w"), [tokens(count), np.array([position])]
