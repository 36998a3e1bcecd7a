"""Resident memory, measured as `sprat bench` does."""

import ctypes
from pathlib import Path


def status_bytes(key: str) -> int:
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(line.split()[1]) * 1024 for line in lines if line.startswith(key))


class PeakMemory:
    def __init__(self) -> None:
        getattr(ctypes.CDLL(None), "malloc_trim", int)(0)
        Path("/proc/self/clear_refs").write_text("5")  # Resets the peak.
        self.resident = status_bytes("VmRSS:")

    def added(self) -> int:
        """The most that the process has held since, beyond what it held then."""
        return status_bytes("VmHWM:") - self.resident
