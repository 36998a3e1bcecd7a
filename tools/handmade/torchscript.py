"""TorchScript archives."""

import io
import struct
import zipfile
from collections.abc import Iterable, Sequence

MODULE = b"\x80\x02c__torch__\nM\n)\x81}b."
HEAD = "class M(Module):\n  def forward(self: __torch__.M,\n    x: Tensor) -> Tensor:\n"


def model(
    body: str,
    data: bytes = MODULE,
    constants: bytes = b"\x80\x02).",
    version: int = 10,
    storages: Iterable[Sequence[float]] = (),
) -> bytes:
    """`body` is the code of `forward(self, x)`."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as file:
        file.writestr("m/data.pkl", data)
        file.writestr("m/constants.pkl", constants)
        file.writestr("m/version", str(version))
        file.writestr("m/code/__torch__.py", HEAD + "".join(f"    {line}\n" for line in body.splitlines()))
        for key, values in enumerate(storages):
            file.writestr(f"m/constants/{key}", struct.pack(f"{len(values)}f", *values))
    return buffer.getvalue()
