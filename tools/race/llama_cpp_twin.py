"""The same language model for llama.cpp, in Q4_0, and its speed there."""

import ctypes
import time
from pathlib import Path

import gguf
import llama_cpp
import transformers

from tools.llama import SMOLLM2
from tools.zoo import zoo_folder

CONTEXT = 512


def write_float_twin(path: Path) -> None:
    """For timing only: it has no tokenizer, and its rotary pairs are not in llama.cpp's order."""
    source = transformers.AutoModelForCausalLM.from_pretrained(SMOLLM2)
    sizes = source.config
    writer = gguf.GGUFWriter(path, "llama")
    numbers = {
        "context_length": CONTEXT,
        "embedding_length": sizes.hidden_size,
        "block_count": sizes.num_hidden_layers,
        "feed_forward_length": sizes.intermediate_size,
        "head_count": sizes.num_attention_heads,
        "head_count_kv": sizes.num_key_value_heads,
        "rope_dimension_count": sizes.hidden_size // sizes.num_attention_heads,
        "layer_norm_rms_eps": sizes.rms_norm_eps,
        "vocab_size": sizes.vocab_size,
        "tokenizer_model": "none",
    }
    for key, value in numbers.items():
        getattr(writer, f"add_{key}")(value)
    their_names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, sizes.num_hidden_layers)
    for name, weights in source.named_parameters():
        writer.add_tensor(
            their_names.get_name(name, try_suffixes=[".weight"]), weights.detach().float().numpy()
        )
    for write in (writer.write_header_to_file, writer.write_kv_data_to_file, writer.write_tensors_to_file):
        write()
    writer.close()


def ensure_twin() -> Path:
    path = zoo_folder() / "smollm2" / "smollm2_q4_0.gguf"
    if not path.exists():
        floats = path.with_name("smollm2_fp32.gguf")
        write_float_twin(floats)
        options = llama_cpp.llama_model_quantize_default_params()
        options.ftype = llama_cpp.LLAMA_FTYPE_MOSTLY_Q4_0
        if llama_cpp.llama_model_quantize(bytes(floats), bytes(path), ctypes.byref(options)) != 0:
            raise RuntimeError(f"llama.cpp could not quantize {floats}")
        floats.unlink()
    return path


def time_llama_cpp(path: Path, threads: int, prompt: list[int], new_tokens: int) -> dict[str, float]:
    """Through the C interface, as llama.cpp's own benchmark does: no token is sampled."""
    start = time.perf_counter()
    model = llama_cpp.llama_model_load_from_file(bytes(path), llama_cpp.llama_model_default_params())
    options = llama_cpp.llama_context_default_params()
    options.n_ctx, options.n_threads, options.n_threads_batch = CONTEXT, threads, threads
    context = llama_cpp.llama_init_from_model(model, options)

    def feed(tokens: list[int]) -> float:
        ids = (llama_cpp.llama_token * len(tokens))(*tokens)
        if llama_cpp.llama_decode(context, llama_cpp.llama_batch_get_one(ids, len(tokens))) != 0:
            raise RuntimeError("llama.cpp could not decode")
        llama_cpp.llama_synchronize(context)
        return time.perf_counter()

    first = feed(prompt) - start
    llama_cpp.llama_memory_clear(llama_cpp.llama_get_memory(context), True)
    warm = time.perf_counter()
    filled = feed(prompt)
    done = max(feed([token]) for token in prompt[: new_tokens - 1])
    llama_cpp.llama_free(context)
    llama_cpp.llama_model_free(model)
    return {
        "prefill": len(prompt) / (filled - warm),
        "decode": (new_tokens - 1) / (done - filled),
        "first": 1000 * first,
    }
