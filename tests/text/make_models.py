"""Export one tiny Llama in each flavour, with the greedy tokens that ExecuTorch gives for it.

Run in the oracles' environment: python -m tests.text.make_models [NAME]...
"""

import json
import sys
import tempfile
from pathlib import Path

import torch
import transformers
from tokenizers import Tokenizer
from transformers.integrations.executorch import TorchExportableModuleWithStaticCache

from tools.export import export_pte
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
    },
}


def tiny_llama():
    torch.manual_seed(0)
    sizes = {"hidden_size": 32, "intermediate_size": 64, "num_attention_heads": 4, "num_key_value_heads": 2}
    config = transformers.LlamaConfig(vocab_size=320, num_hidden_layers=2, initializer_range=0.3, **sizes)
    return transformers.LlamaForCausalLM(config).eval().requires_grad_(False)


def export_as_optimum(model):
    """transformers' own wrapper with a static cache, which is what optimum-executorch exports."""
    cache = {"batch_size": 1, "max_cache_len": CONTEXT}
    options = {"use_cache": True, "cache_implementation": "static", "cache_config": cache}
    model.generation_config = transformers.GenerationConfig(**options)

    class Wrapper(TorchExportableModuleWithStaticCache):
        def forward(self, input_ids, cache_position):
            return super().forward(input_ids=input_ids, cache_position=cache_position)

    length = torch.export.Dim("length", max=CONTEXT - 1)
    return export_pte(
        Wrapper(model, **cache),
        (torch.tensor([[5, 6, 7]]), torch.arange(3)),
        dynamic_shapes=({1: length}, {0: length}),
        constant_methods={"get_max_seq_len": CONTEXT, "get_eos_id": 2},
        strict=True,
    )


def main(names):
    prompt = Tokenizer.from_file(str(DATA / "smol.json")).encode(PROMPT).ids
    for name in names or [*FLAVOURS, "optimum"]:
        path = DATA / f"{name}.pte"
        if name == "optimum":
            path.write_bytes(export_as_optimum(tiny_llama()))
        else:
            with tempfile.TemporaryDirectory() as folder:
                export_llama(tiny_llama(), path, Path(folder), CONTEXT, **FLAVOURS[name])
        tokens = ExecuTorchLlama(path).greedy(prompt, CONTEXT - len(prompt) - 1)
        path.with_suffix(".tokens.json").write_text(json.dumps({"prompt": PROMPT, "greedy": tokens}) + "\n")


if __name__ == "__main__":
    main(sys.argv[1:])
