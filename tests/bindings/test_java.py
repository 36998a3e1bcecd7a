"""The Java library on the host's virtual machine, with JNI's checks on."""

import re

import numpy as np
import pytest

from tests.command import EXAMPLE_FP32, EXAMPLE_INT8, PROGRAM, ROOT, report, sprat
from tools import java

NATIVE = PROGRAM.parent

pytestmark = pytest.mark.skipif(
    not (NATIVE / "libsprat_jni.so").exists(),
    reason="needs a JDK and Maven: tools/setup.sh java",
)


def test_junit():
    assert "WARNING" not in java.maven("bindings/java", "test", f"-Dsprat.native={NATIVE}")


@pytest.mark.parametrize("model", [EXAMPLE_FP32, EXAMPLE_INT8], ids=["fp32", "int8"])
def test_it_gives_the_commands_outputs(model, tmp_path):
    sprat("run", model, "-i", 0.5, "-o", tmp_path, "--threads", 1)
    output = java.repeat(model, 100, NATIVE, ["java", "-Xcheck:jni"]).output
    np.testing.assert_array_equal(np.float32(output), np.load(tmp_path / "output0.npy").ravel())


STREAM = """
import dev.sprat.extension.llm.*;
class Main {
  public static void main(String[] paths) {
    try (LlmModule module = new LlmModule(paths[0], paths[1], 0)) {
      LlmGenerationConfig config = LlmGenerationConfig.create().temperature(0).maxNewTokens(24).build();
      module.generate("Once \\uD83D\\uDE00", config, text -> text.codePoints().forEach(System.out::println));
    }
  }
}
"""


def test_streamed_text_is_the_commands_with_its_emoji(tmp_path):
    data = ROOT / "tests" / "text" / "data"
    model, tokenizer = data / "custom_8da4w.pte", data / "smol.json"
    (tmp_path / "Main.java").write_text(STREAM)
    java.build()
    machine = ["java", "-Xcheck:jni", f"-Djava.library.path={NATIVE}", "-cp", java.JAR]
    points = java.output_of(*machine, tmp_path / "Main.java", model, tokenizer).split()
    options = ["--tokenizer", tokenizer, "--prompt", "Once 😀", "--temperature", 0, "--max-tokens", 24]
    assert (
        "".join(chr(int(point)) for point in points)
        == "Once 😀" + report("generate", model, *options)["text"]
    )


def test_100_000_calls_leak_nothing():
    """The heap is small and touched beforehand. The smallest allocation in each call would add 3 MB."""
    machine = [
        "java",
        "-Xms16m",
        "-Xmx16m",
        "-XX:+AlwaysPreTouch",
        "-XX:+UseSerialGC",
        "-XX:TieredStopAtLevel=1",
    ]
    model = ROOT / "tests" / "onnx" / "data" / "caffe2" / "add.onnx"
    assert java.repeat(model, 200_000, NATIVE, machine).grown_kilobytes < 1500


def test_the_manuals_example(tmp_path):
    [source] = re.findall(r"```java\n(.*?)```", (ROOT / "docs" / "java.md").read_text(), re.DOTALL)
    imports, body = source.split("\n\n", 1)
    (tmp_path / "Main.java").write_text(
        f"{imports} class Main {{ public static void main(String[] x) {{ {body} }} }}"
    )
    java.build()
    assert "pte, int8" in java.output_of(
        "java", f"-Djava.library.path={NATIVE}", "-cp", java.JAR, tmp_path / "Main.java"
    )
