"""The processes that run the models: sprat's command, and one worker for each rival."""

import json
import os
import signal
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tools.race.forms import Format
from tools.zoo import Precision


@dataclass(frozen=True)
class Rival:
    key: str
    title: str
    form: Format
    precisions: tuple[Precision, ...] = ("fp32", "int8")
    saturates_without_vnni: bool = False


# ncnn's int8 needs calibration tools that its Python package lacks.
RIVALS = (
    Rival("executorch", "ExecuTorch", "pte"),
    Rival("onnxruntime", "ONNX Runtime", "onnx", saturates_without_vnni=True),
    Rival("openvino", "OpenVINO", "onnx", saturates_without_vnni=True),
    Rival("ncnn", "ncnn", "ncnn", precisions=("fp32",)),
    Rival("litert", "LiteRT", "tflite"),
)

# OpenVINO alone can be held to an instruction set.
ONEDNN_ISAS = {
    "avx2": "AVX2",
    "avxvnni": "AVX2_VNNI",
    "avx512": "AVX512_CORE",
    "avx512vnni": "AVX512_CORE_VNNI",
}


def cpu_flags() -> set[str]:
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    return {flag for line in lines if line.startswith("flags") for flag in line.split()}


def mark_for(rival: Rival, precision: Precision, isa: str, flags: set[str]) -> str:
    """Why this rival's time sets no target for sprat running on `isa`, or an empty string."""
    held = rival.key == "openvino" and isa in ONEDNN_ISAS
    has_vnni = bool(flags & {"avx512_vnni", "avx_vnni"})
    if precision == "int8":
        uses_vnni = isa.endswith("vnni") if held else has_vnni
        if rival.saturates_without_vnni and "avx2" in flags and not uses_vnni:
            return "saturates"
        if "amx_int8" in flags and not held:
            return "amx"
        if uses_vnni and not isa.endswith("vnni"):
            return "wider"
    wider = "avx512f" in flags and not isa.startswith("avx512")
    return "wider" if not held and (wider or isa in ("scalar", "reference")) else ""


class RivalError(Exception):
    """A rival's process ended. The next request starts another."""


class RivalProcess:
    """A worker that is stopped between requests, so that its spinning threads disturb nobody else's turn."""

    def __init__(self, rival: Rival, threads: int, isa: str) -> None:
        self.rival = rival
        self.environment = os.environ | {"OMP_NUM_THREADS": str(threads), "OPENBLAS_NUM_THREADS": "1"}
        if rival.key == "openvino" and isa in ONEDNN_ISAS:
            self.environment["ONEDNN_MAX_CPU_ISA"] = ONEDNN_ISAS[isa]
        self.command = [sys.executable, "-m", "tools.race.rivals", rival.key, str(threads)]
        self.start()

    def __enter__(self) -> "RivalProcess":
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def start(self) -> None:
        self.log = tempfile.TemporaryFile("w+")  # noqa: SIM115  Closed in stop().
        self.process = subprocess.Popen(
            self.command,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self.log,
            text=True,
            env=self.environment,
        )

    def stop(self) -> None:
        if not self.log.closed:
            self.process.kill()
            self.process.communicate()
            self.log.close()

    def ask(self, action: str, **arguments: object) -> Any:
        if self.log.closed:
            self.start()
        assert self.process.stdin and self.process.stdout
        self.process.send_signal(signal.SIGCONT)
        answer = ""
        if self.process.poll() is None:
            print(json.dumps({"do": action, **arguments}, default=str), file=self.process.stdin, flush=True)
            answer = self.process.stdout.readline()
        if not answer:
            status = self.process.wait()
            self.log.seek(0)
            cause = signal.strsignal(-status) if status < 0 else self.log.read().strip()
            self.stop()
            raise RivalError(f"{self.rival.title} failed: {cause}")
        self.process.send_signal(signal.SIGSTOP)
        return json.loads(answer)


@dataclass(frozen=True)
class Sprat:
    program: Path
    isa: str | None

    def report(self, command: str, model: Path, *arguments: object) -> Any:
        """The command's JSON. A result that differs from the expected one is a report too."""
        words = [
            self.program,
            command,
            model,
            "--json",
            *arguments,
            *(["--isa", self.isa] if self.isa else []),
        ]
        result = subprocess.run([str(word) for word in words], capture_output=True, text=True)
        report = json.loads(result.stdout or "{}")
        if result.returncode != 0 and "outputs" not in report:
            sys.exit(f"sprat {command} {model} failed with status {result.returncode}:\n{result.stderr}")
        return report
