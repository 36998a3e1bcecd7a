"""The samples, labels and figures that `quantize` and `compare` share. Expected values come from NumPy."""

from pathlib import Path

import numpy as np
import pytest

from tests.command import BRIEFLY, report
from tests.quantize.commands import folder_of, outputs, quantize, quantize_folder
from tests.quantize.models import decibels, separable, smooth_images, weights, write_model

ROWS = np.random.default_rng(3).normal(size=(60, 48)).astype(np.float32)
MATRIX = weights(np.random.default_rng(1), 3, 48)
NOISY = MATRIX + weights(np.random.default_rng(2), 3, 48) / 2
TRUTH = (ROWS @ (MATRIX + weights(np.random.default_rng(4), 3, 48) / 3).T).argmax(1)
NAMES = ["zebra", "ant", "sea lion"]


def classifier(name, matrix):
    return write_model(name, ["return torch.softmax(torch.linear(x, c0), 1)"], [matrix])


def save_rows(folders):
    for index, (row, folder) in enumerate(zip(ROWS, folders, strict=True)):
        Path("rows", folder).mkdir(parents=True, exist_ok=True)
        np.save(Path("rows", folder, f"r {index:02}.npy"), row[None])


def compared(*flags, status=0):
    return report(
        "compare", classifier("a.pt", MATRIX), classifier("b.pt", NOISY), *flags, *BRIEFLY, status=status
    )


def top1(matrix):
    return pytest.approx(np.mean((ROWS @ matrix.T).argmax(1) == TRUTH))


FLAT, BY_NAME = [""] * len(ROWS), [NAMES[each].replace(" ", "_") for each in TRUTH]
LAYOUTS = {
    "numbered folders": ([str(each) for each in TRUTH], None),
    "sorted folders": ([f"train/{'abc'[each]}" for each in TRUTH], None),
    "named folders": (BY_NAME, NAMES),
    "folders by first word": (
        [f"n0{2 - each}" for each in TRUTH],
        ["n02 zebra, Equus", "n01 ant", "n00 sea lion"],
    ),
    "numbers": (FLAT, TRUTH),
    "a table": (FLAT, ["file,label", *[f'"data/r {i:02}.npy",{each}' for i, each in enumerate(TRUTH)][::-1]]),
    "a list": (BY_NAME, [f"{BY_NAME[i]}/r {i:02}.npy {each}" for i, each in enumerate(TRUTH)]),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_accuracy_against_labels(layout):
    folders, lines = LAYOUTS[layout]
    save_rows(folders)
    flags = ()
    if lines is not None:
        Path("labels.txt").write_text("".join(f"{line}\r\n" for line in lines), "utf-8-sig")
        flags = ("--labels", "labels.txt")
    found = compared("-i", "rows", *flags)["accuracy"]["top1_accuracy"]
    assert found == {"inputs": len(ROWS), "reference": top1(MATRIX), "candidate": top1(NOISY)}


def test_quantize_measures_the_labels_of_what_it_holds_out():
    save_rows(BY_NAME)
    Path("names.txt").write_text("\n".join(NAMES))
    found = quantize(classifier("a.pt", MATRIX), ROWS, "--validation", "rows", "--labels", "names.txt")[
        "top1_accuracy"
    ]
    written = np.mean(outputs("out.onnx", ROWS).argmax(1) == TRUTH)
    assert found == {"inputs": len(ROWS), "reference": top1(MATRIX), "candidate": pytest.approx(written)}


def test_folders_that_are_not_the_classes_give_no_accuracy():
    save_rows(["day", "night"] * 15 + ["dawn", "dusk"] * 15)
    result = compared("-i", "rows")
    assert result["accuracy"]["top1_accuracy"] is None
    assert any("--labels" in warning for warning in result["warnings"])


@pytest.mark.parametrize(
    ("lines", "words"),
    [
        (TRUTH[1:], "59 labels for 60"),
        (TRUTH + 1, "label 3"),
        (["cat", "dog"], "no line"),
        (["r 01.npy,1"], "r 00.npy"),
    ],
)
def test_labels_that_do_not_fit(lines, words):
    save_rows(FLAT)
    Path("labels.txt").write_text("\n".join(map(str, lines)))
    assert words in compared("-i", "rows", "--labels", "labels.txt", status=1)["error"]["message"]


def test_compare_takes_the_array_that_quantize_took():
    quantize(classifier("a.pt", MATRIX), ROWS, "--shape", "1x48")
    np.save("truth.npy", TRUTH)
    result = report("compare", "a.pt", "out.onnx", "-i", "samples.npy", "--labels", "truth.npy", *BRIEFLY)
    assert result["accuracy"]["samples"] == len(ROWS)
    assert result["accuracy"]["top1_accuracy"]["reference"] == top1(MATRIX)


def test_images_of_differing_sizes():
    folder = folder_of(smooth_images(1, seed, 8 + seed % 11) for seed in range(48))
    result = quantize_folder(separable("model.pt", 100), folder)
    assert (result["int8_layers"], result["inputs"][0]["shape"]) == (4, [-1, 3, -1, -1])
    others = smooth_images(4, 99, 23)
    assert decibels(outputs("model.pt", others), outputs("out.onnx", others)) > 27
    assert report("compare", "model.pt", "out.onnx", "-i", folder, *BRIEFLY)["accuracy"]["samples"] == 48
    assert quantize_folder("model.pt", folder, "--shape", "1x3x9x9")["inputs"][0]["shape"] == [1, 3, 9, 9]


def test_samples_of_differing_ranks_are_refused():
    folder = folder_of([ROWS[:1], ROWS[None, :2]])
    assert (
        "only sizes may differ"
        in quantize_folder(classifier("a.pt", MATRIX), folder, status=1)["error"]["message"]
    )


def test_the_overlap_of_masks():
    images = smooth_images(64)
    filters = [weights(np.random.default_rng(5), 1, 3, 1, 1), None]
    filters[1] = filters[0] + 0.2
    pair = [
        write_model(f"{i}.pt", ["return torch.sigmoid(torch.conv2d(x, c0))"], [each])
        for i, each in enumerate(filters)
    ]
    a, b = ((images * each).sum(1) > 0 for each in filters)
    found = report("compare", *pair, "-i", folder_of(images[:, None]), *BRIEFLY)["accuracy"]["overlap"]
    assert found == pytest.approx((a & b).sum() / (a | b).sum(), abs=1e-3)
    result = quantize(pair[0], images, "--min-overlap", 0.95)
    assert (result["min_overlap"], result["min_snr_db"]) == (0.95, None)
    assert "cannot be met" in quantize(pair[0], images, "--min-overlap", 1, status=1)["error"]["message"]
    assert (
        "--min-matched-boxes"
        in quantize(pair[0], images, "--min-matched-boxes", 0.9, status=1)["error"]["message"]
    )


def detector(name, shift=0):
    """The best 6 of 16 boxes in a row, each 10 wide. `shift` moves the first eight."""
    left = np.arange(16) * 100 + np.where(np.arange(16) < 8, shift, 0)
    corners = np.stack([left, np.zeros(16), left + 10, np.full(16, 10)], 1)
    lines = [
        "scores, places = torch.topk(torch.sigmoid(torch.linear(x, c0)), 6, 1)",
        "return (torch.embedding(c1, places), scores)",
    ]
    return write_model(name, lines, [weights(np.random.default_rng(6), 16, 48), corners])


@pytest.mark.parametrize(("shift", "are_matched"), [(3, True), (4, False)])
def test_boxes_match_if_they_overlap_by_half(shift, are_matched):
    scores = 1 / (1 + np.exp(-ROWS @ weights(np.random.default_rng(6), 16, 48).T))
    scores[scores < np.sort(scores)[:, -6:-5]] = 0
    pair = detector("a.pt"), detector("b.pt", shift)
    found = report("compare", *pair, "-i", folder_of(ROWS[:, None]), *BRIEFLY)["accuracy"]
    assert found["matched_boxes"] == pytest.approx(
        1 if are_matched else scores[:, 8:].sum() / scores.sum(), abs=1e-4
    )
    assert found["lost"] != are_matched


def test_a_detector_is_held_to_its_boxes():
    result = quantize(detector("model.pt"), ROWS)
    assert (result["min_matched_boxes"], result["min_snr_db"], result["int8_layers"]) == (0.9, None, 1)
    assert result["matched_boxes"] > 0.95
