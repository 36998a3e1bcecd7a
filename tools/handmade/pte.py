"""ExecuTorch programs, compiled by flatc with the importer's schema."""

import json
import subprocess
import tempfile
from pathlib import Path
from typing import Any

SCHEMA = Path(__file__).resolve().parents[2] / "src" / "import" / "pte" / "schema" / "program.fbs"
FLOAT32 = 6

Table = dict[str, Any]


def tensor(*sizes: int) -> Table:
    return {"value_type": "TensorValue", "value": {"scalar_type": FLOAT32, "sizes": sizes}}


def slot(kind: str, **contents: Any) -> Table:
    return {"value_type": f"{kind}Value", "value": contents}


def call(operator: int, *slots: int) -> Table:
    """The last slot is the result, which a call lists twice."""
    return {"action_type": "Kernel", "action": {"target": operator, "arguments": [*slots, slots[-1]]}}


def move(source: int, destination: int) -> Table:
    return {"action_type": "Move", "action": {"source": source, "destination": destination}}


def jump(condition: int, destination: int) -> Table:
    return {"action_type": "JumpIfFalse", "action": {"condition": condition, "destination": destination}}


def model(slots: list[Table], operators: list[str], instructions: list[Table]) -> bytes:
    """From the first slot to the last."""
    plan = {
        "name": "forward",
        "slots": slots,
        "inputs": [0],
        "outputs": [len(slots) - 1],
        "chains": [{"instructions": instructions}],
        "operators": [{"name": f"aten::{name}", "overload": "out"} for name in operators],
    }
    with tempfile.TemporaryDirectory() as folder:
        schema, source = Path(folder) / "program.fbs", Path(folder) / "model.json"
        schema.write_text(SCHEMA.read_text() + 'root_type ProgramFile; file_identifier "ET12";')
        source.write_text(json.dumps({"plans": [plan]}))
        subprocess.run(["flatc", "--binary", "-o", folder, schema, source], check=True)
        return source.with_suffix(".bin").read_bytes()
