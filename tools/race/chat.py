"""SmolLM2-135M in 4 bits: decoding from ONNX against our .pte and ONNX Runtime, and the turns of a chat.

Needs the Python package on the path: PYTHONPATH=build/release/python.
"""

import argparse
import statistics
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import onnxruntime
import sprat

from tools.llama import ensure_smollm2
from tools.race import apps
from tools.race.results import table
from tools.zoo import zoo_folder

PROMPT, NEW_TOKENS = list(range(1000, 1128)), 64
HEADS, HEAD_SIZE = 3, 64
TURNS = 10
QUESTION = (
    "Tell me more about the small fish that live in the cold sea to the north, and about what they eat."
)

Clock = Callable[[], float]


def decode_with_sprat(generator: sprat.Generator, clock: Clock) -> float:
    """Tokens a second, after the first."""
    time.sleep(0.5)  # The rival's threads spin for a while after its turn.
    stream = generator.stream(PROMPT, temperature=0, ignore_end=True, max_tokens=NEW_TOKENS)
    next(stream)
    known, start = len(stream.result.tokens), clock()
    "".join(stream)
    return (NEW_TOKENS - known) / (clock() - start)


def decode_with_onnxruntime(session: onnxruntime.InferenceSession, clock: Clock) -> float:
    """The loop that its users write, which hands each call's cache to the next."""
    names = [each.name for each in session.get_inputs()]
    pasts = [name for name in names if name.startswith("past")]
    cache = [np.zeros((1, HEADS, 0, HEAD_SIZE), np.float32)] * len(pasts)
    ids, known, times = PROMPT, 0, []
    for _ in range(NEW_TOKENS):
        inputs = {
            "input_ids": np.array([ids]),
            "position_ids": known + np.arange(len(ids))[None],
            "attention_mask": np.ones((1, known + len(ids)), np.int64),
        } | dict(zip(pasts, cache, strict=True))
        logits, *cache = session.run(None, {name: inputs[name] for name in names})
        ids, known = [int(logits[0, -1].argmax())], known + len(ids)
        times.append(clock())
    return (NEW_TOKENS - 1) / (times[-1] - times[0])


def first_tokens(generator: sprat.Generator, clock: Clock) -> list[float]:
    """Milliseconds from asking to the first piece of each answer. The turns just fit 512 tokens."""
    generator.clear_cache()
    messages, times = [], []
    for _ in range(TURNS):
        messages.append({"role": "user", "content": QUESTION})
        start = clock()
        stream = generator.stream(messages, temperature=0, ignore_end=True, max_tokens=16)
        answer = next(stream)
        times.append(1000 * (clock() - start))
        messages.append({"role": "assistant", "content": answer + "".join(stream)})
    return times


def race(onnx: Path, pte: Path, threads: int, rounds: int, clock: Clock) -> list[list[str]]:
    ours = [sprat.Generator(file, pte.with_name("tokenizer.json"), threads=threads) for file in (onnx, pte)]
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(onnx, options)
    # The first round plans and packs.
    speeds = [
        [*(decode_with_sprat(each, clock) for each in ours), decode_with_onnxruntime(session, clock)]
        for _ in range(rounds + 1)
    ][1:]
    from_onnx, from_pte, theirs = map(statistics.median, zip(*speeds, strict=True))
    rows = [
        ["Decode from ONNX, tokens/s", f"{from_onnx:.0f}"],
        ["From the .pte", f"{from_pte:.0f} ({from_onnx / from_pte:.2f}x)"],
        ["In ONNX Runtime's loop", f"{theirs:.0f} ({from_onnx / theirs:.2f}x)"],
    ]
    for name, generator in zip(("ONNX", ".pte"), ours, strict=True):
        chats = [first_tokens(generator, clock) for _ in range(rounds + 1)][1:]
        second, tenth = (statistics.median(chat[turn] for chat in chats) for turn in (1, TURNS - 1))
        rows.append(
            [
                f"First token of turns 2 and 10, {name}, ms",
                f"{second:.0f}, {tenth:.0f} ({tenth / second:.2f}x)",
            ]
        )
    return [[title, str(threads), figure] for title, figure in rows]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", nargs="+", type=int, default=[1, 2], metavar="N")
    parser.add_argument("--rounds", type=int, default=5, metavar="N")
    parser.add_argument(
        "--onnx", type=Path, metavar="FILE", help="another export, such as the model builder's"
    )
    parser.add_argument("--processor-time", action="store_true", help="for one thread on a busy machine")
    args = parser.parse_args()
    if not args.onnx:
        apps.ensure_files(zoo_folder() / "apps", [apps.SMOLLM2])
    onnx, pte = args.onnx or zoo_folder() / "apps" / apps.SMOLLM2, ensure_smollm2("8da4w")
    clock = time.process_time if args.processor_time else time.perf_counter
    rows = [row for threads in args.threads for row in race(onnx, pte, threads, args.rounds, clock)]
    print(table(["SmolLM2 in 4 bits", "threads", "result"], rows))


if __name__ == "__main__":
    main()
