"""What a race measured, and the tables that show it."""

import statistics
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

JOB_RIVAL = "ONNX Runtime"
MARKS = {
    "saturates": ("s", "sums pairs in 16 bits, which can saturate"),
    "amx": ("a", "may use AMX"),
    "wider": ("w", "cannot be held to sprat's instruction set, and uses a wider one"),
}


@dataclass
class Heat:
    """One model at one precision and thread count. Runtimes are keyed by title."""

    model: str
    precision: str
    threads: int
    macs: int = 0
    rounds_ms: dict[str, list[float]] = field(default_factory=dict)
    marks: dict[str, str] = field(default_factory=dict)

    def ms(self, runtime: str) -> float:
        return statistics.median(self.rounds_ms[runtime])

    def rivals(self) -> list[str]:
        return [runtime for runtime in self.rounds_ms if runtime != "sprat"]

    def ratio(self) -> float | None:
        """The fastest unmarked rival's time over sprat's."""
        times = [self.ms(rival) for rival in self.rivals() if rival not in self.marks]
        return min(times) / self.ms("sprat") if times else None


@dataclass
class JobHeat(Heat):
    """One whole job. A round's time is that of all its calls, the first included."""

    loads_ms: dict[str, list[float]] = field(default_factory=dict)
    memory_bytes: dict[str, int] = field(default_factory=dict)
    agreement_db: float = 0


@dataclass
class NewLength:
    """The mean first call with each of `count` lengths, and the mean repeat."""

    model: str
    count: int
    new_ms: float
    repeated_ms: float
    plans: int


@dataclass
class Start:
    """Load plus first result, and the memory that this added, in a fresh process on one thread."""

    model: str
    precision: str
    arena_bytes: int
    ms: dict[str, float]
    memory_bytes: dict[str, float]


@dataclass
class Results:
    cpu: str
    isa: str
    peak_macs_per_s: dict[str, float]
    versions: dict[str, str] = field(default_factory=dict)
    heats: list[Heat] = field(default_factory=list)
    starts: list[Start] = field(default_factory=list)
    wrong: list[str] = field(default_factory=list)
    failed: list[str] = field(default_factory=list)
    jobs: list[JobHeat] = field(default_factory=list)
    lengths: list[NewLength] = field(default_factory=list)

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> "Results":
        kinds = {"heats": Heat, "starts": Start, "jobs": JobHeat, "lengths": NewLength}
        rows: dict[str, Any] = {
            key: [kind(**each) for each in data.get(key, [])] for key, kind in kinds.items()
        }
        return cls(**data | rows)

    def extend(self, other: "Results") -> None:
        """Adds another part of a race."""
        if (other.cpu, other.isa) != (self.cpu, self.isa):
            raise ValueError(
                f"one race ran on {self.cpu} with {self.isa}, another on {other.cpu} with {other.isa}"
            )
        self.versions |= other.versions
        for key in ("heats", "starts", "jobs", "lengths", "wrong", "failed"):
            getattr(self, key).extend(getattr(other, key))

    def thread_counts(self) -> list[int]:
        return sorted({heat.threads for heat in [*self.heats, *self.jobs]})

    def classifier_rivals(self) -> list[str]:
        return [title for title in self.versions if any(title in heat.rounds_ms for heat in self.heats)]

    def select_jobs(self, threads: int) -> list[JobHeat]:
        return [heat for heat in self.jobs if heat.threads == threads]

    def select(self, threads: int, precision: str) -> list[Heat]:
        return [heat for heat in self.heats if (heat.threads, heat.precision) == (threads, precision)]


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """Markdown that also reads well in a terminal."""
    lines = [header, *rows]
    widths = [max(3, *(len(line[i]) for line in lines)) for i in range(len(header))]
    lines.insert(1, ["-" * widths[0], *("-" * (width - 1) + ":" for width in widths[1:])])
    cells = [[line[0].ljust(widths[0]), *map(str.rjust, line[1:], widths[1:])] for line in lines]
    return "".join(f"| {' | '.join(line)} |\n" for line in cells)


def format_ms(ms: float) -> str:
    return f"{ms:.2f}" if ms < 10 else f"{ms:.1f}" if ms < 100 else f"{ms:,.0f}"


def thread_words(threads: int) -> str:
    return "1 thread" if threads == 1 else f"{threads} threads"


def heat_row(results: Results, heat: Heat) -> list[str]:
    def cell(runtime: str) -> str:
        mark = f" ({MARKS[heat.marks[runtime]][0]})" if runtime in heat.marks else ""
        return format_ms(heat.ms(runtime)) + mark if runtime in heat.rounds_ms else ""

    ms, ratio = heat.ms("sprat"), heat.ratio()
    peak = results.peak_macs_per_s[heat.precision] * heat.threads
    twins = [twin for twin in results.select(heat.threads, "fp32") if twin.model == heat.model]
    return [
        f"{heat.model} {heat.precision}",
        *map(cell, ["sprat", *results.classifier_rivals()]),
        f"{ratio:.2f}x" if ratio else "",
        f"{heat.macs / ms * 1000 / peak:.0%}" if peak else "",
        f"{twins[0].ms('sprat') / ms:.2f}x" if twins and heat.precision == "int8" else "",
    ]


def speed_section(results: Results, threads: int) -> str:
    header = [
        f"ms, {thread_words(threads)}",
        "sprat",
        *results.classifier_rivals(),
        "vs fastest",
        "of peak",
        "vs own fp32",
    ]
    heats = {precision: results.select(threads, precision) for precision in ("fp32", "int8")}
    text = table(header, (heat_row(results, heat) for group in heats.values() for heat in group)) + "\n"
    return text + "".join(summary(precision, group) for precision, group in heats.items())


def summary(title: str, heats: Sequence[Heat]) -> str:
    ratios = [ratio for heat in heats if (ratio := heat.ratio())]
    if not ratios:
        return ""
    mean = statistics.geometric_mean(ratios)
    return f"- {title}: geometric mean {mean:.2f}x, lowest {min(ratios):.2f}x, of {len(ratios)}\n"


def job_section(results: Results, threads: int) -> str:
    heats, runtimes = results.select_jobs(threads), ["sprat", JOB_RIVAL]
    header = [f"Whole job, {thread_words(threads)}", *(f"{runtime} ms" for runtime in runtimes), "ratio"]
    header += ["loads, ms", "peaks, MiB", "agreement, dB"]
    rows = [
        [
            heat.model,
            *(format_ms(heat.ms(runtime)) for runtime in runtimes),
            f"{heat.ratio():.2f}x",
            " / ".join(f"{statistics.median(heat.loads_ms[runtime]):.0f}" for runtime in runtimes),
            " / ".join(f"{heat.memory_bytes[runtime] / 2**20:.0f}" for runtime in runtimes),
            f"{heat.agreement_db:.0f}",
        ]
        for heat in heats
    ]
    return table(header, rows) + "\n" + summary("Whole jobs", heats)


def length_section(results: Results) -> str:
    rows = [
        [
            each.model,
            str(each.count),
            format_ms(each.new_ms),
            format_ms(each.repeated_ms),
            f"{each.new_ms / each.repeated_ms:.2f}x",
            str(each.plans),
        ]
        for each in results.lengths
    ]
    return table(["New lengths, 1 thread", "lengths", "new, ms", "repeated, ms", "ratio", "new plans"], rows)


def start_section(results: Results) -> str:
    runtimes = list(results.starts[0].ms)
    header = ["Load plus first result", *(f"{runtime} ms" for runtime in runtimes)]
    header += [*(f"{runtime} MiB" for runtime in runtimes), "sprat's arena, MiB"]
    rows = [
        [
            f"{start.model} {start.precision}",
            *(format_ms(start.ms[runtime]) for runtime in runtimes),
            *(f"{start.memory_bytes[runtime] / 2**20:.1f}" for runtime in runtimes),
            f"{start.arena_bytes / 2**20:.2f}",
        ]
        for start in results.starts
    ]
    return table(header, rows)


def to_markdown(results: Results) -> str:
    peaks = " and ".join(f"{peak / 1e9:.0f} G in {name}" for name, peak in results.peak_macs_per_s.items())
    rivals = ", ".join(f"{title} {version}" for title, version in results.versions.items())
    sections = [f"{results.cpu}, {results.isa}. One core's peak multiply-adds a second: {peaks}.\n{rivals}\n"]
    if results.jobs:
        sections.append("## Whole jobs\n\nLoads and peaks are sprat's, then ONNX Runtime's.\n")
    counts = results.thread_counts()
    sections += [job_section(results, threads) for threads in counts if results.select_jobs(threads)]
    if results.lengths:
        sections += ["## New lengths\n", length_section(results)]
    if results.heats:
        sections.append("## Classifiers\n")
    for threads in sorted({heat.threads for heat in results.heats}):
        sections.append(speed_section(results, threads))
    if marks := sorted({mark for heat in results.heats for mark in heat.marks.values()}):
        sections.append("".join("({}) {}, so sets no target.\n".format(*MARKS[mark]) for mark in marks))
    if results.starts:
        sections.append(start_section(results))
    if results.wrong:
        sections.append("".join(f"WRONG: {line}\n" for line in results.wrong))
    if results.failed:
        sections.append("".join(f"NOT TIMED: {line}\n" for line in results.failed))
    return "\n".join(sections)
