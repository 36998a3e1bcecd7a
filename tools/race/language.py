"""Race sprat against ExecuTorch and llama.cpp on SmolLM2-135M in 4 bits, with a prompt of 128 tokens."""

import argparse
import json
import statistics
import subprocess
import time
import timeit
from collections.abc import Callable
from pathlib import Path

import torch

from tools.llama import ExecuTorchLlama, ensure_smollm2
from tools.race.results import table

PROMPT_TOKENS, NEW_TOKENS = 128, 64
PROMPT = range(1000, 1000 + PROMPT_TOKENS)
Figures = dict[str, float]


def time_sprat(program: Path, model: Path, threads: int) -> Figures:
    options = {
        "tokenizer": model.with_name("tokenizer.json"),
        "threads": threads,
        "temperature": 0,
        "runs": 1,
    }
    options |= {"prompt-tokens": PROMPT_TOKENS, "max-tokens": NEW_TOKENS}
    command = [
        str(program),
        "bench",
        str(model),
        "--json",
        *(f"--{key}={value}" for key, value in options.items()),
    ]
    result = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
    return {
        "prefill": result["prefill_tokens_per_s"],
        "decode": result["decode_tokens_per_s"],
        "first": result["load_ms"] + result["first_token_ms"],
    }


def time_executorch(model: Path, threads: int) -> Figures:
    from executorch.extension.pybindings import portable_lib

    portable_lib._unsafe_reset_threadpool(threads)
    tokens = list(PROMPT)
    start = time.perf_counter()
    llama = ExecuTorchLlama(model)
    llama.logits(tokens, 0)
    warm = time.perf_counter()
    tokens.append(int(llama.logits(tokens, 0).argmax()))
    filled = time.perf_counter()
    for _ in range(NEW_TOKENS - 1):
        tokens.append(int(llama.logits(tokens, len(tokens) - 1).numpy().argmax()))
    decode = (NEW_TOKENS - 1) / (time.perf_counter() - filled)
    return {"prefill": PROMPT_TOKENS / (filled - warm), "decode": decode, "first": 1000 * (warm - start)}


def read_rate(threads: int) -> float:
    """Bytes a second at which PyTorch reads a matrix far larger than any cache, in the faster of two ways."""
    torch.set_num_threads(threads)
    matrix, vector = torch.ones(16384, 4096), torch.ones(4096)
    ways: list[Callable[[], torch.Tensor]] = [matrix.sum, lambda: matrix.mv(vector)]
    seconds = min(min(timeit.repeat(way, number=1, repeat=6)) for way in ways)
    torch.set_num_threads(1)
    return float(matrix.nbytes / seconds)


def bytes_of_a_token(program: Path, model: Path) -> int:
    """The packed weights, which each token reads once."""
    command = [str(program), "profile", str(model), "--shape=input0=1x1", "--runs=1", "--warmup=0", "--json"]
    steps = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)["steps"]
    return sum(step["bytes"] for step in steps if "linear" in step["kernel"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", nargs="+", type=int, default=[1, 2], metavar="N")
    parser.add_argument("--rounds", type=int, default=5, metavar="N")
    parser.add_argument("--sprat", type=Path, default=Path("build/release/sprat"), metavar="PROGRAM")
    parser.add_argument("--no-llama-cpp", action="store_true", help="race ExecuTorch alone")
    args = parser.parse_args()
    model = ensure_smollm2("8da4w")
    ExecuTorchLlama(model)  # Its imports are not part of any round.
    weights = bytes_of_a_token(args.sprat, model)
    timers: dict[str, Callable[[int], Figures]] = {
        "sprat": lambda threads: time_sprat(args.sprat, model, threads),
        "ExecuTorch": lambda threads: time_executorch(model, threads),
    }
    if not args.no_llama_cpp:
        from tools.race.llama_cpp_twin import ensure_twin, time_llama_cpp

        twin = ensure_twin()
        timers["llama.cpp"] = lambda threads: time_llama_cpp(twin, threads, list(PROMPT), NEW_TOKENS)
    rows = []
    for threads in args.threads:
        rounds = [[timer(threads) for timer in timers.values()] for _ in range(args.rounds)]
        titles = {
            "prefill": "Prefill, tokens/s",
            "decode": "Decode, tokens/s",
            "first": "Load and first token, ms",
        }
        medians = {
            key: [statistics.median(side[key] for side in sides) for sides in zip(*rounds, strict=True)]
            for key in titles
        }
        for key, (ours, *rivals) in medians.items():
            cells = [
                f"{theirs:.0f} ({theirs / ours if key == 'first' else ours / theirs:.2f}x)"
                for theirs in rivals
            ]
            rows.append([titles[key], str(threads), f"{ours:.0f}", *cells])
        rate = read_rate(threads)
        # llama.cpp keeps its output layer in 8 bits, so it reads other bytes.
        shares = [f"{speed * weights / rate:.0%}" for speed in medians["decode"][:2]] + [""] * (
            len(timers) - 2
        )
        rows.append([f"Decode's share of {rate / 1e9:.1f} GB/s", str(threads), *shares])
    print(table(["SmolLM2 8da4w", "threads", *timers], rows))


if __name__ == "__main__":
    main()
