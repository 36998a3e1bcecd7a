"""Export a transformers Llama with ExecuTorch's `export_llm`, and run the result in ExecuTorch."""

import contextlib
import importlib
import json
import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch

from tools.zoo import zoo_folder

SMOLLM2 = "HuggingFaceTB/SmolLM2-135M-Instruct"
RENAMES = {
    "model.embed_tokens": "tok_embeddings",
    "lm_head": "output",
    "model.": "",
    "input_layernorm": "attention_norm",
    "post_attention_layernorm": "ffn_norm",
    "mlp.gate_proj": "feed_forward.w1",
    "mlp.down_proj": "feed_forward.w2",
    "mlp.up_proj": "feed_forward.w3",
} | {f"self_attn.{letter}_proj": f"attention.w{letter}" for letter in "qkvo"}


def export_llama(
    source: Any,
    path: Path,
    scratch: Path,
    context: int,
    *,
    longest_call: int | None = None,
    adjacent_pairs: bool = False,
    delegate: bool = True,
    **sections: dict[str, Any],
) -> None:
    """`sections` are those of export_llm's configuration, such as `model` and `quantization`."""
    from executorch.examples.models.llama import export_llama_lib
    from executorch.extension.llm.export.config.llm_config import LlmConfig
    from omegaconf import OmegaConf

    weights = {}
    for name, value in source.state_dict().items():
        for old, new in RENAMES.items():
            name = name.replace(old, new)
        weights[name] = value.float()
    torch.save(weights, scratch / "weights.pth")
    sizes = source.config
    parameters = {
        "dim": sizes.hidden_size,
        "hidden_dim": sizes.intermediate_size,
        "n_heads": sizes.num_attention_heads,
        "n_kv_heads": sizes.num_key_value_heads,
        "n_layers": sizes.num_hidden_layers,
        "norm_eps": sizes.rms_norm_eps,
        "rope_theta": float(sizes.rope_parameters["rope_theta"]),
        "vocab_size": sizes.vocab_size,
        "use_hf_rope": not adjacent_pairs,
    }
    (scratch / "params.json").write_text(json.dumps(parameters))
    files = {"checkpoint": str(scratch / "weights.pth"), "params": str(scratch / "params.json")}
    lengths = {"max_seq_length": longest_call or context, "max_context_length": context}
    config = sections | {
        "base": files | {"model_class": "smollm2", "metadata": '{"get_bos_id": 1, "get_eos_ids": [2]}'},
        "export": lengths | {"output_name": str(path.resolve())},
        "backend": {"xnnpack": {"enabled": delegate, "extended_ops": delegate}},
    }
    with contextlib.chdir(scratch):
        export_llama_lib.export_llama(OmegaConf.to_object(OmegaConf.merge(LlmConfig, config)))


class ExecuTorchLlama:
    """A file of either flavour, with or without a cache."""

    def __init__(self, path: Path) -> None:
        # The kernels register with the runtime, so it must be loaded first.
        runtime = importlib.import_module("executorch.extension.pybindings.portable_lib")
        importlib.import_module("executorch.kernels.quantized")
        importlib.import_module("executorch.extension.llm.custom_ops.custom_ops")
        self.module = runtime._load_for_executorch(str(path))
        meta = self.module.method_meta("forward")
        self.bounds = [meta.input_tensor_meta(i).sizes()[-1] for i in range(meta.num_inputs())]

    def logits(self, tokens: Sequence[int], known: int) -> torch.Tensor:
        """For the token after `tokens`, of which the first `known` are in the cache."""
        for start in range(known if len(self.bounds) == 2 else 0, len(tokens), self.bounds[0]):
            chunk = torch.tensor([tokens[start : start + self.bounds[0]]])
            positions = torch.arange(start, start + chunk.shape[1])[: self.bounds[-1]]
            output: torch.Tensor = self.module.forward((chunk, positions)[: len(self.bounds)])[0]
        return output.reshape(-1, output.shape[-1])[-1]

    def greedy(self, prompt: Sequence[int], count: int) -> list[int]:
        tokens = list(prompt)
        for step in range(count):
            tokens.append(int(self.logits(tokens, len(tokens) - 1 if step else 0).argmax()))
        return tokens[len(prompt) :]


def ensure_smollm2(precision: str) -> Path:
    """The cached export, `fp32` or `8da4w`, with tokenizer.json beside it. Making one takes minutes."""
    path = zoo_folder() / "smollm2" / f"smollm2_{precision}.pte"
    if not path.exists():
        import huggingface_hub
        import transformers

        path.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(huggingface_hub.hf_hub_download(SMOLLM2, "tokenizer.json"), path.parent)
        quantization = {"qmode": "8da4w", "group_size": 32, "embedding_quantize": "8,0"}
        with tempfile.TemporaryDirectory() as scratch:
            export_llama(
                transformers.AutoModelForCausalLM.from_pretrained(SMOLLM2, dtype=torch.float32),
                path,
                Path(scratch),
                512,
                delegate=precision != "fp32",
                model={"use_kv_cache": True, "use_sdpa_with_kv_cache": True},
                quantization={} if precision == "fp32" else quantization,
            )
    return path
