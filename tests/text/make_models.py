"""Export one tiny Llama in each flavour, with the greedy tokens that ExecuTorch gives for it.

Run in the oracles' environment: python -m tests.text.make_models [NAME]...
The `optimum` ones must be named, and need optimum-executorch 1.1.0 with the transformers that it pins.
"""

import json
import shutil
import sys
import tempfile
from pathlib import Path

import torch
import transformers
from tokenizers import Tokenizer

from tools.llama import ExecuTorchLlama, export_llama

DATA = Path(__file__).parent / "data"
CONTEXT = 64
PROMPT = "Once upon a time, there was 1 small fish"
CACHED = {"use_kv_cache": True}
CUSTOM = CACHED | {"use_sdpa_with_kv_cache": True}
FLAVOURS = {
    "custom_8da4w": {
        "model": CUSTOM,
        "quantization": {"qmode": "8da4w", "group_size": 32, "embedding_quantize": "8,0"},
        "longest_call": 20,
    },
    "plain_cache": {"model": CACHED, "adjacent_pairs": True},
    "no_cache": {"model": {}, "delegate": False},
    "one_by_one_int8": {
        "model": CUSTOM | {"enable_dynamic_shape": False, "quantize_kv_cache": True},
        "quantization": {"qmode": "int8", "embedding_quantize": "4,32"},
        "delegate": False,  # Lowering these layers to XNNPACK fails. Either way, their weights become floats.
    },
    "plain_int8_cache": {
        "model": CACHED | {"quantize_kv_cache": True},
        "quantization": {"qmode": "8da4w", "group_size": 32, "embedding_quantize": "8,0"},
    },
}
OPTIMUM_FLAVOURS = {
    "optimum": {},
    "optimum_8da4w": {
        "use_custom_sdpa": True,
        "use_custom_kv_cache": True,
        "qlinear": "8da4w",
        "qembedding": "8w",
    },
}


def tiny_llama():
    torch.manual_seed(0)
    sizes = {"hidden_size": 32, "intermediate_size": 64, "num_attention_heads": 4, "num_key_value_heads": 2}
    config = transformers.LlamaConfig(vocab_size=320, num_hidden_layers=2, initializer_range=0.3, **sizes)
    return transformers.LlamaForCausalLM(config).eval().requires_grad_(False)


def record_tokens(path):
    prompt = Tokenizer.from_file(str(DATA / "smol.json")).encode(PROMPT).ids
    tokens = ExecuTorchLlama(path).greedy(prompt, CONTEXT - len(prompt) - 1)
    path.with_suffix(".tokens.json").write_text(json.dumps({"prompt": PROMPT, "greedy": tokens}) + "\n")


def export_with_optimum(model, path, scratch, **options):
    from optimum.exporters.executorch import main_export

    model.save_pretrained(scratch / "source")
    main_export(
        str(scratch / "source"), "text-generation", "xnnpack", scratch, max_seq_len=CONTEXT, **options
    )
    shutil.copy(scratch / "model.pte", path)


def main(names):
    sys.modules["kernels"] = None  # Optimum's transformers cannot load a newer package of this name.
    for name in names or FLAVOURS:
        path = DATA / f"{name}.pte"
        with tempfile.TemporaryDirectory() as folder:
            if name in OPTIMUM_FLAVOURS:
                export_with_optimum(tiny_llama(), path, Path(folder), **OPTIMUM_FLAVOURS[name])
            else:
                export_llama(tiny_llama(), path, Path(folder), CONTEXT, **FLAVOURS[name])
        record_tokens(path)


if __name__ == "__main__":
    main(sys.argv[1:])
