"""What `sprat quantize` keeps of transformers, measured in ONNX Runtime on what it did not calibrate on.

    python -m tools.quantize_tasks embeddings minilm/model.onnx minilm/tokenizer.json
    python -m tools.quantize_tasks perplexity smollm2/model.onnx smollm2/tokenizer.json
    python -m tools.quantize_tasks transcripts whisper/ speech/

The models are exports by Optimum, and `speech` is a folder of 16-bit mono WAV files in English. The text is
Python's own language reference, unless --text names a file. Flags after -- go to `sprat quantize`.
"""

import argparse
import os
import re
import subprocess
import sys
import tempfile
import wave
from collections.abc import Iterable, Iterator
from pathlib import Path
from pydoc_data.topics import topics
from typing import Any

import numpy as np
import onnx
import onnxruntime
from numpy.typing import NDArray
from tokenizers import Tokenizer

SPRAT = os.environ.get("SPRAT", "build/release/sprat")
WINDOW = 128  # Tokens.

Inputs = dict[str, NDArray[Any]]


def session_for(model: Path) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    # Without VNNI its 16-bit sums would otherwise saturate.
    options.add_session_config_entry("session.x64quantprecision", "1")
    return onnxruntime.InferenceSession(model, options)


def megabytes(path: Path) -> str:
    return f"{path.stat().st_size / 1e6:.1f} MB"


def quantize(model: Path, samples: Iterable[Inputs], folder: Path, flags: list[str]) -> Path:
    (folder / "samples").mkdir(exist_ok=True)
    for index, sample in enumerate(samples):
        np.savez(folder / "samples" / f"{index:03}.npz", allow_pickle=False, **sample)
    target = folder / "quantized.onnx"
    command: list[str | Path] = [SPRAT, "quantize", model, "--calibration", folder / "samples", "-o", target]
    subprocess.run([*command, "--threads=1", *flags], check=True)
    return target


def paragraphs(text: Path | None) -> list[str]:
    whole = text.read_text(encoding="utf-8-sig") if text else "\n\n".join(topics.values())
    prose = (" ".join(each.split()) for each in whole.split("\n\n") if not each.startswith(" "))
    return list(dict.fromkeys(each for each in prose if len(each) > 200))


def embeddings(arguments: argparse.Namespace, folder: Path, flags: list[str]) -> None:
    tokenizer = Tokenizer.from_file(str(arguments.other))
    tokenizer.no_padding()
    sentences = [each for text in paragraphs(arguments.text) for each in re.split(r"(?<=\.) ", text)]

    def inputs(sentence: str) -> Inputs:
        ids = np.array([tokenizer.encode(sentence).ids])
        return {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}

    half = len(sentences) // 2
    target = quantize(arguments.model, map(inputs, sentences[:half][::4][:64]), folder, flags)
    others = [inputs(each) for each in sentences[half:][::3][:100]]
    exact, found = (
        np.array([session.run(None, each)[0][0].mean(0) for each in others])
        for session in map(session_for, (arguments.model, target))
    )
    cosines = (exact * found).sum(1) / np.linalg.norm(exact, axis=1) / np.linalg.norm(found, axis=1)
    print(f"{megabytes(target)}; cosine {cosines.mean():.4f} of {len(others)}, at worst {cosines.min():.4f}")


def perplexity(arguments: argparse.Namespace, folder: Path, flags: list[str]) -> None:
    from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

    tokens = np.array(
        Tokenizer.from_file(str(arguments.other)).encode("\n\n".join(paragraphs(arguments.text))).ids
    )
    windows = tokens[: len(tokens) // WINDOW * WINDOW].reshape(-1, 1, WINDOW)
    model = onnx.load(arguments.model)
    shapes = {
        each.name: [dim.dim_value for dim in each.type.tensor_type.shape.dim] for each in model.graph.input
    }
    past = {name: np.zeros([1, *shape[1:]], np.float32) for name, shape in shapes.items() if "past" in name}

    def inputs(ids: NDArray[Any]) -> Inputs:
        return {
            "input_ids": ids,
            "attention_mask": np.ones_like(ids),
            "position_ids": np.arange(WINDOW)[None],
            **past,
        }

    def score(name: str, path: Path) -> None:
        session = session_for(path)
        losses = []
        for ids in windows[len(windows) // 2 :][::4][:12]:
            logits = session.run(["logits"], inputs(ids))[0][0, :-1]
            logits -= logits.max(1, keepdims=True)
            losses.append(np.log(np.exp(logits).sum(1)) - logits[np.arange(WINDOW - 1), ids[0, 1:]])
        print(f"{name}: {megabytes(path)}, perplexity {np.exp(np.mean(losses)):.2f}", flush=True)

    samples = map(inputs, windows[: len(windows) // 2][::3][:24])
    score("sprat", quantize(arguments.model, samples, folder, ["--weight-bits=4", *flags]))
    if arguments.alone:
        return
    score("fp32", arguments.model)
    for name, options in (("its default", {}), ("blocks of 32", {"block_size": 32})):
        quantizer = MatMulNBitsQuantizer(onnx.load(arguments.model), **options)
        quantizer.process()
        onnx.save(quantizer.model.model, folder / "theirs.onnx")
        score(f"ONNX Runtime, {name}", folder / "theirs.onnx")


def decode(session: onnxruntime.InferenceSession, heard: NDArray[Any]) -> Iterator[tuple[Inputs, int]]:
    """Each call of Whisper's merged decoder, and the token that it chooses."""
    end, english_without_times = 50257, [50258, 50259, 50359, 50363]
    call: Inputs = {
        each.name: np.zeros([1, each.shape[1], 0, each.shape[3]], np.float32)
        for each in session.get_inputs()
        if each.name.startswith("past")
    }
    call |= {"input_ids": np.array([english_without_times]), "encoder_hidden_states": heard}
    for turn in range(64):
        call["use_cache_branch"] = np.array([turn > 0])
        logits, *caches = session.run(None, call)
        token = int(logits[0, -1].argmax())
        yield dict(call), token
        if token == end:
            return
        call["input_ids"] = np.array([[token]])
        for output, cache in zip(session.get_outputs()[1:], caches, strict=True):
            if turn == 0 or "decoder" in output.name:
                call[output.name.replace("present", "past_key_values")] = cache


def transcripts(arguments: argparse.Namespace, folder: Path, flags: list[str]) -> None:
    from transformers import WhisperFeatureExtractor

    extractor, encoder = WhisperFeatureExtractor(), session_for(arguments.model / "encoder_model.onnx")

    def hear(path: Path) -> NDArray[Any]:
        with wave.open(str(path)) as file:
            sound = np.frombuffer(file.readframes(file.getnframes()), np.int16) / 32768
            times = np.arange(0, len(sound), file.getframerate() / 16000)
        features = extractor(
            np.interp(times, np.arange(len(sound)), sound), sampling_rate=16000, return_tensors="np"
        )
        return np.asarray(encoder.run(None, {"input_features": features["input_features"]})[0])

    clips = [hear(path) for path in sorted(arguments.other.glob("*.wav"))]
    source = arguments.model / "decoder_model_merged.onnx"
    exact = session_for(source)
    samples = (call for clip in clips[:2] for call, _ in list(decode(exact, clip))[::2])
    target = quantize(source, samples, folder, flags)
    tokenizer, found = Tokenizer.from_file(str(arguments.model / "tokenizer.json")), session_for(target)
    kept = 0
    for clip in clips[2:]:
        wanted, got = (
            tokenizer.decode([token for _, token in decode(each, clip)]) for each in (exact, found)
        )
        kept += wanted == got
        print(wanted if wanted == got else f"{wanted} -> {got}")
    print(
        f"{megabytes(target)}, from {megabytes(source)}; {kept} of {len(clips) - 2} transcripts are the same"
    )


def main() -> None:
    tasks = {task.__name__: task for task in (embeddings, perplexity, transcripts)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("task", choices=tasks)
    parser.add_argument("model", type=Path)
    parser.add_argument("other", type=Path, help="the tokenizer, or the speech")
    parser.add_argument("--text", type=Path, help="with blank lines between paragraphs")
    parser.add_argument("--alone", action="store_true", help="leave out the rivals")
    parser.add_argument("--keep", type=Path, help="a folder for the samples and the files")
    own = sys.argv.index("--") if "--" in sys.argv else len(sys.argv)
    arguments = parser.parse_args(sys.argv[1:own])
    with tempfile.TemporaryDirectory() as name:
        folder = arguments.keep or Path(name)
        folder.mkdir(parents=True, exist_ok=True)
        tasks[arguments.task](arguments, folder, sys.argv[own + 1 :])


if __name__ == "__main__":
    main()
