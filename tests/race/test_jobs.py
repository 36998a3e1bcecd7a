import dataclasses
import json
from xml.etree import ElementTree

import numpy as np
import pytest

from tools.race import apps
from tools.race.chart import to_svg
from tools.race.job_heats import IDENTICAL_DB, Round, agreement_db
from tools.race.jobs import JOBS, decode
from tools.race.lengths import SUBJECTS
from tools.race.results import Heat, JobHeat, NewLength, Results, to_markdown


def round_of(*calls):
    return Round(1, 1, 1, [len(call) for call in calls], [np.array(call, np.float32) for call in calls])


@pytest.mark.parametrize(
    ("first_call", "db"),
    [([3, 4], IDENTICAL_DB), ([3, 4.5], 20), ([3, np.nan], 0), ([3, np.inf], 0), ([3], 0), ([30, 4], 0)],
)
def test_the_worst_call_decides_the_agreement(first_call, db):
    assert agreement_db(round_of(first_call, [1], []), round_of([3, 4], [1], [])) == pytest.approx(db)


def test_one_call_of_a_chaotic_job_may_stray_but_not_be_nan():
    theirs = round_of([3, 4], [3, 4], [3, 4])
    assert agreement_db(round_of([9, 9], [3, 4.5], [3, 4]), theirs, chaotic=True) == pytest.approx(20)
    assert agreement_db(round_of([3, np.nan], [3, 4], [3, 4]), theirs, chaotic=True) == 0


def test_every_model_has_a_recipe():
    files = {file for job in JOBS.values() for file in job.files} | {each.file for each in SUBJECTS.values()}
    assert files | {apps.SMOLLM2_FP32} == set(apps.RECIPES)


def test_a_decoder_gets_its_own_cache_back_and_the_encoders_once():
    feeds = []

    def model(**feed):
        feeds.append(feed)
        return [np.zeros((1, 1, 2)), np.array(len(feeds)), np.array(-len(feeds))]

    model.inputs = ["past_key_values.0.decoder.key", "past_key_values.0.encoder.key"]
    model.outputs = ["logits", "present.0.decoder.key", "present.0.encoder.key"]
    assert len(list(decode(model, 1, np.arange(3), np.arange(2)))) == 3
    assert [feeds[2][name] for name in model.inputs] == [2, -1]
    assert feeds[2]["position_ids"].tolist() == [[4]]
    assert feeds[2]["attention_mask"].shape == (1, 5)


def test_parts_of_a_race_are_shown_as_one():
    times = {"sprat": [1, 2, 9], "ONNX Runtime": [3, 3, 3]}
    job = JobHeat("piper", "", 1, 0, times, {}, times, {"sprat": 2**20, "ONNX Runtime": 2**21}, 90)
    jobs = Results("cpu", "avx2", {}, jobs=[job], lengths=[NewLength("lstm", 100, 2.2, 2, 0)])
    results = Results(
        "cpu", "avx2", {"fp32": 1e9}, {"ONNX Runtime": "1"}, [Heat("resnet18", "fp32", 1, 1, times)]
    )
    results.extend(Results.from_json(json.loads(json.dumps(dataclasses.asdict(jobs)))))
    rows = [[cell.strip() for cell in line.split("|")[1:-1]] for line in to_markdown(results).splitlines()]
    assert ["piper", "2.00", "3.00", "1.50x", "2 / 3", "1 / 2", "90"] in rows
    assert ["lstm", "100", "2.20", "2.00", "1.10x", "0"] in rows
    assert {"Piper", "ResNet-18"} <= set(ElementTree.fromstring(to_svg(results)).itertext())
    with pytest.raises(ValueError, match="another"):
        results.extend(Results("cpu", "avx512", {}))
