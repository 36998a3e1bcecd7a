"""Writes down what is said in a WAV file: transcribe.py FOLDER FILE. It cuts the sound every 30 seconds.

The folder is that of `optimum-cli export onnx --model openai/whisper-tiny FOLDER`.
"""

import json
import sys
import wave
from pathlib import Path
from typing import Any

import numpy as np
import sprat
from numpy.typing import NDArray

Array = NDArray[Any]
RATE, WINDOW, HOP = 16000, 400, 160
CLIP = 30 * RATE


def read_sound(path: str) -> Array:
    """One channel at Whisper's rate, from -1 to 1."""
    with wave.open(path) as file:
        width, channels, rate = file.getsampwidth(), file.getnchannels(), file.getframerate()
        samples = np.frombuffer(file.readframes(file.getnframes()), np.uint8).reshape(-1, width)
    # Samples of any width become the high bytes of 32 bits. Those of one byte are unsigned.
    wide = np.pad(samples ^ 128 if width == 1 else samples, [(0, 0), (4 - width, 0)]).view("<i4")
    sound = wide.reshape(-1, channels).mean(axis=1) / 2**31
    if rate != RATE and len(sound) >= WINDOW:
        sound = np.fft.irfft(np.fft.rfft(sound), round(len(sound) * RATE / rate)) * RATE / rate
    return np.asarray(sound)


def log_mel(clip: Array, bands: int) -> Array:
    """Whisper's spectrogram. Slaney's scale of mels is linear up to 1000 Hz, and then logarithmic."""
    mels = np.linspace(0, 15 + 27 * np.log(RATE / 2000) / np.log(6.4), bands + 2)
    edges = np.where(mels < 15, mels * 1000 / 15, 1000 * 6.4 ** ((mels - 15) / 27))
    hertz = np.fft.rfftfreq(WINDOW, 1 / RATE)
    filters = [
        np.interp(hertz, edges[i : i + 3], [0, 2 / (edges[i + 2] - edges[i]), 0]) for i in range(bands)
    ]
    padded = np.pad(np.pad(clip, (0, CLIP - len(clip))), WINDOW // 2, "reflect")
    frames = np.lib.stride_tricks.sliding_window_view(padded, WINDOW)[:-1:HOP] * np.hanning(WINDOW + 1)[:-1]
    levels = np.log10(np.maximum(np.array(filters) @ np.abs(np.fft.rfft(frames)).T ** 2, 1e-10))
    return np.asarray((np.maximum(levels, levels.max() - 8) + 4) / 4, np.float32)[None]


def decode(decoder: sprat.Model, encoded: Array, settings: dict[str, Any]) -> list[int]:
    """The likeliest token each time. The cache goes from each call's outputs to the next one's inputs."""
    pasts = [each for each in decoder.inputs if each.name.startswith("past")]
    cache = {each.name: np.zeros((1, each.shape[1], 0, each.shape[3]), np.float32) for each in pasts}

    def read(tokens: list[int], is_first: bool = False) -> Array:
        inputs = {"input_ids": [tokens], "encoder_hidden_states": encoded, "use_cache_branch": not is_first}
        logits, *presents = decoder.run(inputs | cache)
        for info, present in zip(decoder.outputs[1:], presents, strict=True):
            if is_first or ".decoder." in info.name:
                cache[info.name.replace("present", "past_key_values")] = present
        return np.asarray(logits[0, -1])

    scores = read([settings["decoder_start_token_id"]], is_first=True)
    if settings["is_multilingual"]:
        read([max(settings["lang_to_id"].values(), key=lambda token: scores[token])])
        read([settings["task_to_id"]["transcribe"]])
    scores = read([settings["no_timestamps_token_id"]])
    scores[settings["begin_suppress_tokens"]] = -np.inf
    tokens: list[int] = []
    while len(tokens) < settings["max_length"] - 5:
        scores[settings["suppress_tokens"]] = -np.inf
        if (token := int(scores.argmax())) == settings["eos_token_id"]:
            break
        tokens.append(token)
        scores = read([token])
    return tokens


def main(folder: str, file: str) -> None:
    encoder, decoder = (
        sprat.load(Path(folder, f"{part}.onnx")) for part in ("encoder_model", "decoder_model_merged")
    )
    tokenizer = sprat.Tokenizer(folder)
    settings = json.loads(Path(folder, "generation_config.json").read_text())
    bands = json.loads(Path(folder, "config.json").read_text())["num_mel_bins"]
    sound = read_sound(file)
    for start in range(0, len(sound), CLIP):
        encoded = encoder(log_mel(sound[start : start + CLIP], bands))
        print(tokenizer.decode(decode(decoder, encoded, settings)).strip())


if __name__ == "__main__":
    main(*sys.argv[1:])
