"""Builds the Java library, and runs examples/java/Repeat.java on it."""

import functools
import json
import os
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
JAR = ROOT / "build" / "java" / "sprat.jar"
CLASSES = JAR.parent / "examples"


def output_of(*command: object) -> str:
    # Short programs start sooner without the optimising compiler.
    environment = {"MAVEN_OPTS": "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC", **os.environ}
    result = subprocess.run([*map(str, command)], capture_output=True, text=True, cwd=ROOT, env=environment)
    if result.returncode != 0:
        raise RuntimeError(result.stdout + result.stderr)
    return result.stdout + result.stderr


def maven(folder: str, *words: str) -> str:
    return output_of("mvn", "--batch-mode", "--quiet", "-f", ROOT / folder, *words)


@functools.cache
def build() -> None:
    maven("bindings/java", "package", "-DskipTests")
    output_of("javac", "-cp", JAR, "-d", CLASSES, ROOT / "examples" / "java" / "Repeat.java")


@dataclass(frozen=True)
class Repeated:
    output: list[float]
    microseconds: float
    grown_kilobytes: int


def repeat(model: Path, calls: int, native: Path, java: Sequence[object] = ("java",)) -> Repeated:
    """Fails if the virtual machine says anything, as -Xcheck:jni does of a fault."""
    build()
    text = output_of(
        *java, f"-Djava.library.path={native}", "-cp", f"{JAR}:{CLASSES}", "Repeat", model, calls
    )
    lines = text.splitlines()
    if len(lines) != 3:
        raise RuntimeError(text)
    return Repeated(json.loads(lines[0]), float(lines[1]), int(lines[2]))
