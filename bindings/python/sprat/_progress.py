"""Shows how far a tool has come."""

import sys
from collections.abc import Callable

Progress = bool | Callable[[str, float], object] | None
_BAR_WIDTH = 30


def _is_watched() -> bool:
    """On a terminal, or in a notebook."""
    return sys.stderr is not None and (sys.stderr.isatty() or "ipykernel" in sys.modules)


class ProgressDisplay:
    """A bar on standard error, or calls of the user's function. A log gets a line for each long stage."""

    def __init__(self, progress: Progress) -> None:
        self._listener = progress if callable(progress) else None
        self._draws = progress is True or (progress is None and _is_watched())
        self._logs = progress is None and sys.stderr is not None
        self._stage = ""
        self._drawn = 0

    def show(self, activity: str, fraction: float, is_long: bool) -> None:
        stage = activity.partition(",")[0]
        if self._listener:
            self._listener(activity, fraction)
        elif self._draws:
            bar = ("#" * int(fraction * _BAR_WIDTH)).ljust(_BAR_WIDTH, ".")
            self._redraw(f"[{bar}] {fraction:4.0%} {activity}")
        elif self._logs and is_long and stage != self._stage:
            print(f"{stage}...", file=sys.stderr, flush=True)
        self._stage = stage

    def clear(self) -> None:
        if self._drawn:
            self._redraw("", end="\r")

    def _redraw(self, line: str, end: str = "") -> None:
        # With spaces, since a notebook knows no code that erases a line.
        print("\r" + line.ljust(self._drawn), end=end, file=sys.stderr, flush=True)
        self._drawn = len(line)
