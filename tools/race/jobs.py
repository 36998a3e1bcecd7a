"""Whole jobs: the calls that an app makes, in which a shape seldom comes twice."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from tools.race import apps

Array = NDArray[Any]
# A job yields, after each call, what the runtimes must agree on.
Checks = Iterator[Array]
HEAD_SIZE = 64


class Model(Protocol):
    inputs: list[str]
    outputs: list[str]

    def __call__(self, **feed: Array) -> list[Array]:
        """`feed` may hold more than the model takes."""


@dataclass(frozen=True)
class Job:
    title: str
    files: tuple[str, ...]
    calls: Callable[..., Checks]  # Of a seeded generator, and a Model for each file.
    least_db: float  # The signal-to-noise ratio that every call must reach.
    # Where activations are quantized as the model runs, a last bit can move a code, and that spreads.
    # Then only the median call must reach it.
    chaotic: bool = False


def embed_sentences(random: Generator, model: Model) -> Checks:
    # Mostly short, with a long tail, as sentences are.
    for length in 4 + random.gamma(3, 9, 300).astype(int):
        ids = random.integers(1000, 20000, (1, length))
        yield model(input_ids=ids, attention_mask=np.ones_like(ids), token_type_ids=np.zeros_like(ids))[0]


def decode(model: Model, heads: int, prompt: Array, tokens: Array, **context: Array) -> Checks:
    """The tokens are given, so that both runtimes do the same work whatever they would have chosen."""
    empty = np.zeros((1, heads, 0, HEAD_SIZE), np.float32)
    cache = {name: empty for name in model.inputs if name.startswith("past_key_values")}
    known = 0
    for ids in [prompt, *tokens.reshape(-1, 1)]:
        logits, *present = model(
            input_ids=ids[None],
            position_ids=known + np.arange(ids.size)[None],
            attention_mask=np.ones((1, known + ids.size), np.int64),
            use_cache_branch=np.array([known != 0]),
            **cache,
            **context,
        )
        for name, value in zip(model.outputs[1:], present, strict=True):
            # Only the first call computes the encoder's keys and values.
            if known == 0 or ".encoder." not in name:
                cache[name.replace("present", "past_key_values")] = value
        known += ids.size
        yield logits[0, -1]


def chat(random: Generator, model: Model) -> Checks:
    return decode(model, 3, random.integers(100, 9000, 32), random.integers(100, 9000, 96))


def transcribe(random: Generator, encoder: Model, decoder: Model) -> Checks:
    english_without_timestamps = np.array([50258, 50259, 50359, 50363])
    for count in (75, 40):
        heard = encoder(input_features=random.uniform(-1, 1, (1, 80, 3000)).astype(np.float32))[0]
        yield heard
        tokens = random.integers(100, 9000, count)
        yield from decode(decoder, 6, english_without_timestamps, tokens, encoder_hidden_states=heard)


def piper_sentence(random: Generator, phonemes: int) -> dict[str, Array]:
    return {
        "input": random.integers(14, 60, (1, phonemes)),
        "input_lengths": np.array([phonemes]),
        "scales": np.array([0, 1, 0], np.float32),  # No noise, at the normal pace.
    }


def speak_with_piper(random: Generator, model: Model) -> Checks:
    for phonemes in (27, 71, 93, 99, 121, 51, 171, 57):
        yield model(**piper_sentence(random, phonemes))[0]


def speak_with_kokoro(random: Generator, model: Model) -> Checks:
    voice = random.normal(0, 0.1, (1, 256)).astype(np.float32)
    for phonemes in (14, 27, 30):
        ids = random.integers(43, 68, (1, phonemes))
        audio = model(input_ids=ids, style=voice, speed=np.ones(1, np.float32))[0]
        # A float's last bit changes its phases, so only its length and its loudness can be compared.
        yield np.broadcast_to(audio.std(), audio.shape)


def detect(shapes: Sequence[tuple[int, ...]]) -> Callable[[Generator, Model], Checks]:
    def calls(random: Generator, model: Model) -> Checks:
        from PIL import Image

        for *batch, height, width in shapes:
            dots = Image.fromarray(random.integers(0, 256, (12, 12, 3), np.uint8))
            pixels = np.asarray(dots.resize((width, height), Image.Resampling.BICUBIC), np.float32) / 255
            planes = np.ascontiguousarray(pixels.transpose(2, 0, 1)).reshape(*batch, 3, height, width)
            # Boxes whose scores tie may come in either order.
            yield np.sort(model(images=planes)[0], axis=None)

    return calls


FLOAT_DB, QUANTIZED_DB, LOUDNESS_DB, BOXES_DB = 60, 12, 2, 30
PHOTO_SHAPES = [(320, 320), (240, 320), (320, 288), (300, 400)]

JOBS = {
    "minilm_fp32": Job("MiniLM fp32", (apps.MINILM,), embed_sentences, FLOAT_DB),
    "minilm_int8": Job("MiniLM int8", (apps.MINILM_INT8,), embed_sentences, QUANTIZED_DB, chaotic=True),
    "whisper_fp32": Job("Whisper fp32", apps.WHISPER, transcribe, FLOAT_DB),
    "whisper_int8": Job("Whisper int8", apps.WHISPER_INT8, transcribe, QUANTIZED_DB, chaotic=True),
    "smollm2_q4": Job("SmolLM2 4-bit", (apps.SMOLLM2,), chat, QUANTIZED_DB, chaotic=True),
    "piper": Job("Piper", (apps.PIPER,), speak_with_piper, FLOAT_DB),
    "kokoro": Job("Kokoro", (apps.KOKORO,), speak_with_kokoro, LOUDNESS_DB),
    "yolo_nms": Job("YOLO11n", (apps.YOLO,), detect([(1, 640, 640)] * 8), BOXES_DB),
    "ssdlite": Job("SSDLite", (apps.SSDLITE,), detect([(320, 320)] * 4), BOXES_DB),
    "faster_rcnn": Job("Faster R-CNN", (apps.FASTER_RCNN,), detect(PHOTO_SHAPES), BOXES_DB),
}
