"""Exporters whose pins clash with the oracles'. Each is installed in a folder of its own, on first use."""

import os
import subprocess
import sys
from pathlib import Path

from tools.zoo import zoo_folder

ROOT = Path(__file__).resolve().parents[2]


def environment_with(packages: str) -> dict[str, str]:
    """For a Python that finds those of tools/requirements-PACKAGES.txt before its own, and then `tools`."""
    folder = zoo_folder().resolve() / "site" / packages
    if not folder.exists():
        pins = ROOT / "tools" / f"requirements-{packages}.txt"
        partial = folder.with_suffix(".partial")
        install = ["install", "--quiet", "--no-deps", "--upgrade", f"--target={partial}", f"-r{pins}"]
        subprocess.run([sys.executable, "-m", "pip", *install], check=True, stdout=sys.stderr)
        partial.rename(folder)
    return os.environ | {"PYTHONPATH": f"{folder}{os.pathsep}{ROOT}"}
