"""The tools from Python: their keywords, the forms of their samples, progress and Ctrl-C."""

import inspect
import io
import re
import signal
import subprocess
import sys
import tempfile
import threading

import numpy as np
import pytest
from PIL import Image

from tests import command
from tests.bindings.test_python import ONNX_DATA, SMALL, X, assert_right
from tests.cli.graphs import write_identity
from tests.command import CLI_DATA, EXAMPLE_FP32, EXAMPLES, PROGRAM

sprat = pytest.importorskip("sprat", reason="configure with -DSPRAT_BUILD_PYTHON=ON, as `make test` does")

BRIEFLY = {"runs": 2, "warmup": 0, "threads": 1}
ENCODER = ONNX_DATA / "encoder.onnx"


@pytest.mark.parametrize("name", ["inspect", "bench", "profile", "compare", "quantize", "convert", "embed"])
def test_every_flag_is_a_typed_parameter(name):
    listed = subprocess.check_output([PROGRAM, name, "--help"], text=True)
    flags = {flag.replace("-", "_") for flag in re.findall(r"^  (?:-\w, ?)?--([\w-]+)", listed, re.MULTILINE)}
    parameters = inspect.signature(getattr(sprat, name)).parameters
    assert parameters.keys() - {"model", "a", "b", "inputs", "samples", "progress"} == flags - {"help"}
    assert all(each.annotation is not each.empty for each in parameters.values())


@pytest.mark.parametrize("sequence", [list, tuple, np.array, np.float32])
def test_keywords_that_hold_several_numbers(sequence, tmp_path):
    """The range that calibration finds shows what the model was given."""
    (tmp_path / "photos").mkdir()
    for index in range(4):
        Image.new("RGB", (40, 40), (255, 0, 0)).save(tmp_path / "photos" / f"{index}.png")
    options = {"mean": sequence([0.25, 0.5, 0.125]), "std": sequence([0.25, 0.25, 1]), "resize": [20, 30]}
    written = sprat.quantize(
        SMALL, tmp_path / "m.onnx", tmp_path / "photos", int8_io=True, no_budget=True, **options
    )
    codes = written.inputs[0]
    ends = (np.array([codes["quant_min"], codes["quant_max"]]) - codes["zero_point"]) * codes["scale"]
    assert ends == pytest.approx([-2, 3], abs=0.05)


@pytest.mark.parametrize(
    "shape", [(2, 3), [2, 3], np.array([2, 3]), ["2x3"], [(2, 3)], {"x": [2, 3]}], ids=repr
)
def test_shapes_in_any_form(shape, tmp_path):
    model = write_identity(tmp_path / "open.onnx", (-1, -1), "float32")
    assert sprat.convert(model, tmp_path / "fixed.onnx", shape=shape).inputs[0]["shape"] == [2, 3]


def test_reports_are_dictionaries_and_pages():
    model = sprat.load(SMALL.read_bytes(), threads=1)
    assert sprat.inspect(model).precision == "fp32"
    assert sprat.bench(model, X, runs=5, warmup=0)["threads"] == 1
    report = sprat.profile(ONNX_DATA / "network.onnx", shape=(1, 3, 8, 8), runs=2)
    assert (
        report.steps and report._repr_html_().startswith("<iframe") and "<script" not in report._repr_html_()
    )


def test_tools_take_ranges_and_samples(tmp_path):
    model = write_identity(tmp_path / "open.onnx", (-1, -1), "float32")
    for shape in ([1, range(2, 9, 2)], {"x": (1, range(2, 9, 2))}, [[1, range(2, 9, 2)]], "1x2..8:2"):
        report = sprat.bench(model, shape=shape, runs=2, warmup=0)
        assert (report.shape_ranges, report.input_count) == (["1x2..8"], 4)
    short, middle, long = (np.ones((1, length), np.float32) for length in (2, 3, 5))
    report = sprat.profile(model, samples=[short, [middle], {"x": long}], runs=3, warmup=0)
    assert (report.shape_ranges, report.input_count) == (["1x2..5"], 3)


def test_convert_and_quantize(tmp_path):
    sprat.convert(sprat.load(SMALL), tmp_path / "float.onnx")
    assert_right(sprat.load(tmp_path / "float.onnx")(X))
    samples = np.random.default_rng(0).normal(size=(16, *X.shape[1:])).astype(np.float32)
    assert (
        sprat.quantize(SMALL, tmp_path / "int8.onnx", samples, samples[:3], int8_io=True).held_out_samples
        == 3
    )
    assert sprat.load(tmp_path / "int8.onnx").inputs[0].quantization.scale > 0


def test_embed_writes_the_commands_sources(tmp_path):
    command.report("embed", SMALL, "--target", "cortex-m4", "-o", tmp_path / "expected")
    report = sprat.embed(sprat.load(SMALL), tmp_path / "own", target="cortex-m4")
    for name in report.files:
        assert (tmp_path / "own" / name).read_text() == (tmp_path / "expected" / name).read_text()


def test_a_data_file_follows_its_model_into_the_tools():
    external = sprat.load(CLI_DATA / "external.pte", data=CLI_DATA / "external.ptd", threads=1)
    assert external([[1, 10]]).tolist() == [[21.5, 42.5]]
    assert sprat.compare(sprat.load(SMALL, threads=1), external, runs=2, warmup=0).b["macs"] == 4


def test_tools_start_no_process_and_write_no_temporary_file(tmp_path, monkeypatch):
    monkeypatch.setattr(subprocess, "Popen", None)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "missing"))
    monkeypatch.chdir(tmp_path)
    model = sprat.load(SMALL.read_bytes(), threads=1)
    report = sprat.compare(model, SMALL.read_bytes(), [X, -X], runs=2, warmup=0)
    assert report.a["input_count"] == 2 and report.html.startswith("<!")
    assert not list(tmp_path.iterdir())


def test_memory_leaves_out_pythons_own():
    ballast = np.ones(200 << 20, np.uint8)
    assert sprat.bench(SMALL, **BRIEFLY).peak_rss_bytes < ballast.nbytes / 4
    assert sprat.compare(SMALL, SMALL, **BRIEFLY).a["peak_rss_bytes"] < ballast.nbytes / 4


def sentence(length):
    tokens = np.arange(length).reshape(1, -1) % 20
    return {"mask": np.ones_like(tokens), "tokens": tokens}


def with_one_buffer():
    buffer = np.empty((1, 8), np.int64)
    for length in (3, 4, 8):
        buffer[:, :length] = 1
        yield buffer[:, :length], buffer[:, :length]
        buffer[:] = 10**6


SENTENCES = [sentence(length) for length in (3, 4, 8)]
FORMS = {
    "dictionaries": lambda: SENTENCES,
    "with more keys": lambda: [
        each | {"label": np.array(1), "text": "words", "id": None} for each in SENTENCES
    ],
    "tuples": lambda: [(each["tokens"], each["mask"]) for each in SENTENCES],
    "columns": lambda: {name: [each[name] for each in SENTENCES] for name in ("mask", "tokens")},
    "generator": lambda: (each for each in SENTENCES),
    "one buffer": with_one_buffer,
}


@pytest.mark.parametrize("form", FORMS)
def test_samples_of_differing_shapes(form):
    report = sprat.compare(ENCODER, ENCODER, FORMS[form](), **BRIEFLY)
    assert (report.a["input_count"], report.a["shape_ranges"]) == (3, ["1x3..8"] * 2)


@pytest.mark.parametrize("form", [list, iter, lambda samples: {"input0": list(samples)}, np.concatenate])
def test_every_form_of_the_same_samples_gives_the_commands_file(form, tmp_path):
    samples = list(np.random.default_rng(0).normal(size=(8, *X.shape)).astype(np.float32))
    np.save(tmp_path / "samples.npy", np.concatenate(samples))
    flags = ["--calibration", tmp_path / "samples.npy", "--no-budget", "--threads", "1"]
    command.report("quantize", SMALL, *flags, "-o", tmp_path / "expected.onnx")
    sprat.quantize(SMALL, tmp_path / "m.onnx", form(samples), no_budget=True, threads=1)
    assert (tmp_path / "m.onnx").read_bytes() == (tmp_path / "expected.onnx").read_bytes()


def test_photos_as_paths_bytes_and_pictures():
    photo = sorted((EXAMPLES / "images").iterdir())[0]
    picture = Image.open(io.BytesIO(photo.read_bytes()))
    for given in (photo, photo.read_bytes(), picture):
        [note] = [each for each in sprat.bench(SMALL, given, **BRIEFLY).notes if "RGB" in each]
        assert f"{picture.height}x{picture.width}, resized" in note


@pytest.mark.parametrize(
    ("inputs", "words"),
    [
        (lambda: [X, X[..., 1:]], r"inputs\[1\]: input 'input0' needs shape"),
        (lambda: iter([]), "holds no sample"),
        (lambda: [X, np.array("text")], r"inputs\[1\]: this holds <U4"),
        (lambda: {"a": [X, X], "b": [X]}, r"inputs\['b'\] holds fewer"),
    ],
)
def test_a_bad_sample_is_named(inputs, words):
    with pytest.raises(sprat.Error, match=words):
        sprat.bench(SMALL, inputs(), **BRIEFLY)


def test_a_warning_that_the_report_lacks_is_pythons(tmp_path):
    np.save(tmp_path / "x.npy", X)
    Image.new("RGB", (4, 4)).save(tmp_path / "y.webp")
    with pytest.warns(RuntimeWarning, match="skipped 1 other file.*WebP"):
        sprat.bench(SMALL, tmp_path, **BRIEFLY)


def test_progress(capsys):
    heard = []
    sprat.bench(SMALL, seconds=0.3, warmup=0, progress=lambda *step: heard.append(step))
    fractions = [fraction for activity, fraction in heard if activity == "measuring"]
    assert fractions and fractions == sorted(fractions) and 0 <= fractions[0] <= fractions[-1] <= 1
    sprat.bench(SMALL, seconds=0.05, warmup=0)
    assert capsys.readouterr() == ("", "")
    sprat.bench(SMALL, seconds=0.05, warmup=0, progress=True)
    assert re.search(r"\[[#.]{30}\] +\d+% measuring", capsys.readouterr().err)


def test_checking_a_folder_shows_progress(tmp_path):
    heard = []
    options = {"no_budget": True, "threads": 1, "progress": lambda activity, _: heard.append(activity)}
    sprat.quantize(SMALL, tmp_path / "m.onnx", EXAMPLES / "images", **options)
    assert heard[0] == "checking the samples"


def test_quantize_takes_samples_of_differing_shapes(tmp_path):
    """The widest sample alone has the least value, and the input's range must hold it."""
    random = np.random.default_rng(0)
    samples = [random.uniform(0, 1, (1, 3, side, side)).astype(np.float32) for side in (8, 12, 10, 16)]
    samples[3] = -samples[3]
    model = ONNX_DATA / "network.onnx"
    report = sprat.quantize(model, tmp_path / "m.onnx", iter(samples), samples, int8_io=True, no_budget=True)
    assert (report.calibration_samples, report.held_out_samples) == (4, 4)
    codes = report.inputs[0]
    assert (codes["quant_min"] - codes["zero_point"]) * codes["scale"] == pytest.approx(-1, abs=0.1)


def ctrl_c(activity, fraction):
    signal.raise_signal(signal.SIGINT)


@pytest.mark.parametrize("tool", ["bench", "profile", "compare", "quantize"])
def test_ctrl_c_ends_the_work_and_leaves_an_old_file_alone(tool, tmp_path):
    (old := tmp_path / "old.onnx").write_text("old")
    endless = {"seconds": 10**6, "html": old, "progress": ctrl_c}
    calls = {
        "bench": lambda: sprat.bench(SMALL, **endless),
        # A profile ends after 2,000 runs, which a small model makes before Ctrl-C comes.
        "profile": lambda: sprat.profile(EXAMPLE_FP32, **endless),
        "compare": lambda: sprat.compare(SMALL, SMALL, **endless),
        "quantize": lambda: sprat.quantize(EXAMPLE_FP32, old, EXAMPLES / "images", progress=ctrl_c),
    }
    with pytest.raises(KeyboardInterrupt):
        calls[tool]()
    for thread in threading.enumerate():
        if thread.name == "sprat":
            thread.join()
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


def test_the_packages_command_is_the_command(tmp_path):
    def run(*words):
        return subprocess.run([sys.executable, "-m", "sprat", *words], capture_output=True, text=True)

    arguments = ["run", SMALL, "-i", f"{SMALL}.npz", "--expect", f"{SMALL}.npz"]
    assert run(*arguments).stdout == subprocess.check_output([PROGRAM, *arguments], text=True)
    assert (run("run", tmp_path / "missing").returncode, run("rnu").returncode) == (1, 2)
