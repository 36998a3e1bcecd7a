"""Export tiny ONNX decoders as optimum and ONNX Runtime's model builder do, with transformers' greedy tokens.

Run in the oracles' environment: python -m tests.text.make_decoders NAME...
The `optimum` ones need optimum 2.1.0 and optimum-onnx with the transformers that they pin, and the `builder`
ones onnxruntime-genai.
"""

import functools
import json
import runpy
import shutil
import sys
import tempfile
from pathlib import Path

import onnx
import torch
import transformers

DATA = Path(__file__).parent / "data"
CONTEXT = 200  # More than one chunk of a prompt.
PROMPTS = ["Once upon a time, there was 1 small fish", "1234567890" * 15, "a", "ab"]
SIZES = {"vocab_size": 320, "initializer_range": 0.3, "bos_token_id": 1, "eos_token_id": 2}
LLAMA = SIZES | {"hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 2}
LLAMA |= {"num_attention_heads": 2, "num_key_value_heads": 1, "max_position_embeddings": CONTEXT}


def tiny(name):
    torch.manual_seed(0)
    if "gpt2" in name:
        config = transformers.GPT2Config(n_embd=16, n_head=2, n_layer=2, n_positions=CONTEXT, **SIZES)
    elif "lfm2" in name:
        config = transformers.Lfm2Config(
            layer_types=["conv", "full_attention"], block_auto_adjust_ff_dim=False, **LLAMA
        )
    elif "gemma2" in name:
        config = transformers.Gemma2Config(
            sliding_window=16, head_dim=16, attn_implementation="eager", tie_word_embeddings=False, **LLAMA
        )
    else:
        config = transformers.LlamaConfig(**LLAMA)
    return transformers.AutoModelForCausalLM.from_config(config).eval().requires_grad_(False)


def export_with_optimum(name, source, folder):
    from optimum.exporters.onnx import main_export

    torch.onnx.export = functools.partial(torch.onnx.export, dynamo=False)
    task = "text-generation" if "no_cache" in name else "text-generation-with-past"
    main_export(str(source), folder, task=task, do_validation=False)
    if "merged" not in name:
        return
    from optimum.onnx import merge_decoders

    # As older releases wrote it: the first call takes a branch that reads no past.
    later = onnx.load(folder / "model.onnx")
    first = onnx.load(folder / "model.onnx")
    for past in [each for each in first.graph.input if each.name.startswith("past")]:
        heads, size = (past.type.tensor_type.shape.dim[axis].dim_value for axis in (1, 3))
        empty = onnx.helper.make_tensor("empty", onnx.TensorProto.FLOAT, [1, heads, 0, size], [])
        for node in first.graph.node:
            node.input[:] = [f"no_{each}" if each == past.name else each for each in node.input]
        first.graph.node.insert(0, onnx.helper.make_node("Constant", [], [f"no_{past.name}"], value=empty))
        first.graph.input.remove(past)
    merge_decoders(first, later, save_path=folder / "model.onnx", strict=False)


def export_with_builder(name, source, folder):
    precision = ["-p", "fp16", "-e", "cuda"] if "fp16" in name else ["-p", "fp32", "-e", "cpu"]
    sys.argv = ["builder", "-i", str(source), "-o", str(folder), "-c", str(source), *precision]
    sys.argv += ["--extra_options", "hf_token=false"]
    runpy.run_module("onnxruntime_genai.models.builder", run_name="__main__")


def keep(folder, target):
    """The model in one file, without its notes, and what sprat reads beside it."""
    model = onnx.load(folder / "model.onnx")
    del model.graph.value_info[:]
    target.mkdir(parents=True, exist_ok=True)
    onnx.save(model, target / "model.onnx")
    settings = "genai_config.json" if (folder / "genai_config.json").exists() else "config.json"
    shutil.copy(folder / settings, target)


def main(names):
    if "optimum" in names[0]:
        sys.modules.update(kernels=None, torchao=None, timm=None)  # Its transformers cannot load newer ones.
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_file=str(DATA / "smol.json"))
    for name in names:
        model, target = tiny(name), DATA / "decoders" / name
        with tempfile.TemporaryDirectory() as scratch:
            source, folder = Path(scratch, "source"), Path(scratch, "export")
            model.save_pretrained(source)
            tokenizer.save_pretrained(source)
            (export_with_optimum if "optimum" in name else export_with_builder)(name, source, folder)
            keep(folder, target)
        cases = []
        for prompt in PROMPTS:
            ids = torch.tensor([tokenizer.encode(prompt)])
            options = {"do_sample": False, "max_new_tokens": 24, "eos_token_id": None}
            greedy, penalized = (
                model.generate(
                    ids, attention_mask=torch.ones_like(ids), repetition_penalty=penalty, **options
                )
                for penalty in (1.0, 1.5)
            )
            cases.append(
                {
                    "prompt": prompt,
                    "greedy": greedy[0, -24:].tolist(),
                    "penalized": penalized[0, -24:].tolist(),
                }
            )
        (target / "tokens.json").write_text(json.dumps(cases) + "\n")


if __name__ == "__main__":
    main(sys.argv[1:])
