"""The examples that do whole jobs, on published models, against transformers."""

import json
import subprocess
import sys
import wave
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import scipy.signal
import torch
import transformers
from huggingface_hub import hf_hub_download, snapshot_download

from tests.command import EXAMPLES, report
from tests.oracles.test_language import PROMPTS
from tools.llama import SMOLLM2
from tools.race import apps
from tools.zoo import zoo_folder


def example(name, *arguments, stdin=None):
    command = [sys.executable, EXAMPLES / "python" / name, *arguments]
    return subprocess.run(command, input=stdin, stdout=subprocess.PIPE, text=True, check=True).stdout


def exported(*files):
    apps.ensure_files(zoo_folder() / "apps", files)
    return [(zoo_folder() / "apps" / file).absolute() for file in files]


def as_a_user_has_them(folder, models, repository):
    """Links to the models, beside the small files that an export comes with."""
    settings = Path(snapshot_download(repository, allow_patterns=["tokenizer*.json", "*config.json"]))
    for file in [*models, *settings.glob("*.json")]:
        (folder / file.name).symlink_to(file)
    return folder


def test_search_gives_the_scores_of_transformers(tmp_path):
    lines = ["The train was late again.", "Herring and sprat swim in shoals.", "Caf\u00e9 au lait, please!"]
    query, name = "small fish in the sea", "sentence-transformers/all-MiniLM-L6-v2"
    (tmp_path / "lines.txt").write_text("\n".join(lines))
    folder = snapshot_download(
        "Xenova/all-MiniLM-L6-v2", allow_patterns=["tokenizer.json", "onnx/model.onnx"]
    )
    found = [
        line.split(" ", 1)
        for line in example("search.py", folder, tmp_path / "lines.txt", query).splitlines()
    ]

    model, tokenizer = (
        transformers.AutoModel.from_pretrained(name),
        transformers.AutoTokenizer.from_pretrained(name),
    )
    vectors = {
        text: model(**tokenizer(text, return_tensors="pt"))[0].mean(1).detach() for text in [query, *lines]
    }
    assert found[0][1] == lines[1]
    assert {line: float(score) for score, line in found} == pytest.approx(
        {line: torch.cosine_similarity(vectors[line], vectors[query]).item() for line in lines}, abs=1e-3
    )


def spoken(phonemes):
    """By Piper, at 22,050 samples a second."""
    (voice,) = exported(apps.PIPER)
    settings = hf_hub_download("rhasspy/piper-voices", apps.PIPER.partition("/")[2] + ".json")
    ids_of = json.loads(Path(settings).read_text())["phoneme_id_map"]
    ids = [each for letter in "^" + "".join(f"_{x}" for x in phonemes) + "_$" for each in ids_of[letter]]
    inputs = {"input": [ids], "input_lengths": [len(ids)], "scales": np.array([0, 1, 0], np.float32)}
    return onnxruntime.InferenceSession(voice).run(None, inputs)[0].ravel()


def test_a_wav_file_is_transcribed(tmp_path):
    sound = spoken("ðə smˈɔːl fˈɪʃ swˈɪmz ɪn ðə kˈoʊld wˈɔːɾɚ.")  # noqa: RUF001
    with wave.open(str(tmp_path / "speech.wav"), "wb") as file:
        file.setparams((2, 2, 22050, 0, "NONE", ""))
        file.writeframes(np.repeat(sound * 30000, 2).astype("<i2").tobytes())
    folder = as_a_user_has_them(tmp_path, exported(*apps.WHISPER), "openai/whisper-tiny")
    processor = transformers.WhisperProcessor.from_pretrained("openai/whisper-tiny")
    model = transformers.WhisperForConditionalGeneration.from_pretrained("openai/whisper-tiny")
    slower = scipy.signal.resample(sound * 30000 / 32768, round(len(sound) * 16000 / 22050))
    heard = model.generate(**processor(slower, sampling_rate=16000, return_tensors="pt"))
    expected = processor.decode(heard[0], skip_special_tokens=True).strip()
    assert "small fish swims" in expected
    assert example("transcribe.py", folder, tmp_path / "speech.wav") == expected + "\n"


@pytest.fixture(scope="module")
def smollm2(tmp_path_factory):
    folder = as_a_user_has_them(tmp_path_factory.mktemp("smollm2"), exported(apps.SMOLLM2_FP32), SMOLLM2)
    model = transformers.AutoModelForCausalLM.from_pretrained(SMOLLM2, dtype=torch.float32).requires_grad_(
        False
    )
    return folder / "model.onnx", model, transformers.AutoTokenizer.from_pretrained(SMOLLM2)


def test_onnx_in_fp32_gives_the_tokens_of_transformers(smollm2):
    """If the likeliest token after each prefix is the next one, greedy decoding gives them all."""
    path, model, tokenizer = smollm2
    for prompt in PROMPTS:
        options = ("--temperature", 0, "--ignore-end", "--max-tokens", 64, "--threads", 1)
        ours = report("generate", path, "--prompt", prompt, *options)["tokens"]
        assert (
            ours
            == model(torch.tensor([tokenizer.encode(prompt) + ours[:-1]])).logits[0, -64:].argmax(-1).tolist()
        )


def test_a_chat_is_that_of_transformers(smollm2):
    path, model, tokenizer = smollm2
    questions, messages = ["What is the capital of France?", "And of Italy?"], []
    for question in questions:
        messages.append({"role": "user", "content": question})
        inputs = tokenizer.apply_chat_template(messages, add_generation_prompt=True, return_tensors="pt")
        answer = model.generate(**inputs, do_sample=False, max_new_tokens=256)[
            0, inputs["input_ids"].shape[1] :
        ]
        messages.append({"role": "assistant", "content": tokenizer.decode(answer, skip_special_tokens=True)})
    expected = "".join(message["content"] + "\n" for message in messages[1::2])
    assert example("chat.py", path, stdin="\n".join(questions)) == expected
