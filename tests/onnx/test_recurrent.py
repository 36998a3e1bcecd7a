"""A two-layer bidirectional LSTM of open length. Its .npz has ONNX Runtime's output for five steps."""

from pathlib import Path

import numpy as np

from tests.command import report, sprat
from tests.embed.boards import WARNINGS, call

MODEL = Path(__file__).parent / "data" / "long_lstm.onnx"
EXAMPLE = MODEL.with_suffix(".npz")


def test_the_graph_does_not_grow_with_the_steps():
    sprat("run", MODEL, "-i", EXAMPLE, "--expect", EXAMPLE, "--max-nodes", 1000)
    ran = report("run", MODEL, "--shape", "100000x1x2", "--max-nodes", 1000)
    assert ran["outputs"][0]["shape"] == [100000, 2, 1, 2]


def test_a_new_length_only_binds():
    overhead = report("bench", MODEL, "--shape", "5..99x1x2", "--threads", 1, "--runs", 40)["overhead"]
    assert overhead["plans"] == 0 < overhead["bindings"]


def test_it_is_written_back_as_lstms(tmp_path):
    written = tmp_path / "written.onnx"
    sprat("convert", MODEL, "--shape", "5x1x2", "-o", written)
    assert b"LSTM" in written.read_bytes()
    assert b"Sigmoid" not in written.read_bytes()
    sprat("run", written, "-i", EXAMPLE, "--expect", EXAMPLE)


def test_firmware_unrolls_it(tmp_path):
    x, expected = (np.load(EXAMPLE)[name].ravel() for name in ("input0", "output0"))
    sprat("embed", MODEL, "--shape", "5x1x2", "--name", "m", "-o", tmp_path)
    (tmp_path / "main.cpp").write_text(
        f"""#include <stdio.h>
        #include "sprat_m.h"
        int main() {{
          static m_arena_t arena;
          const double x[] = {{{", ".join(map(str, x))}}};
          m_reset(&arena);
          for (int i = 0; i < {x.size}; ++i) m_input0(&arena)[i] = float(x[i]);
          if (m_run(&arena) != 0) return 1;
          for (int i = 0; i < {expected.size}; ++i) printf("%.9g ", double(m_output0(&arena)[i]));
        }}"""
    )
    call("c++", "-std=c++20", *WARNINGS, "main.cpp", "sprat_m.cpp", "-o", "main", cwd=tmp_path)
    np.testing.assert_allclose(np.array(call(tmp_path / "main").split(), float), expected, atol=1e-5)
