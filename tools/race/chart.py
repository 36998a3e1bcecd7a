"""The README's chart: for each job and model, every runtime's speed relative to the fastest rival's."""

from collections.abc import Sequence
from html import escape

from tools.race.jobs import JOBS
from tools.race.results import MARKS, Heat, Results, format_ms, thread_words

COLOURS = {
    "sprat": "#0d9488",
    "ExecuTorch": "#e8833a",
    "ONNX Runtime": "#6c8ebf",
    "OpenVINO": "#a98bd0",
    "ncnn": "#9aa3ad",
    "LiteRT": "#d4b43c",
}
TITLES = {
    "mobilenet_v2": "MobileNetV2",
    "mobilenet_v3_large": "MobileNetV3-L",
    "efficientnet_b0": "EfficientNet-B0",
    "resnet18": "ResNet-18",
    "resnet50": "ResNet-50",
} | {name: job.title for name, job in JOBS.items()}
STYLE = """text{font:11px system-ui,sans-serif;fill:#57606a}.strong{font-weight:600;fill:#1f2328}
.large{font-size:14px}.paper{fill:#fff}line{stroke:#8c959f;stroke-dasharray:3 3}
@media(prefers-color-scheme:dark){text{fill:#9da7b3}.strong{fill:#e6edf3}.paper{fill:#0d1117}}"""
PANEL_WIDTH, LABEL_WIDTH, BAR_ROOM, BAR_PITCH, GAP, TOP = 372, 100, 150, 13, 12, 92


def text(x: float, y: float, words: str, style: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" class="{style}">{escape(words)}</text>'


def bar(x: float, y: float, width: float, runtime: str) -> str:
    return f'<rect x="{x:.0f}" y="{y:.0f}" width="{width:.1f}" height="10" rx="2" fill="{COLOURS[runtime]}"/>'


def speeds(heat: Heat) -> dict[str, float]:
    unit_ms = (heat.ratio() or 1) * heat.ms("sprat")
    return {runtime: unit_ms / heat.ms(runtime) for runtime in heat.rounds_ms}


def panel(title: str, heats: Sequence[Heat], left: int, row_height: int) -> list[str]:
    start = left + LABEL_WIDTH
    unit_width = BAR_ROOM / max(speed for heat in heats for speed in speeds(heat).values())
    shapes = [text(left, TOP - 12, title, "strong large")]
    for row, heat in enumerate(heats):
        top = TOP + row * row_height
        shapes.append(text(left, top + 9, TITLES.get(heat.model, heat.model), "strong"))
        for place, (runtime, speed) in enumerate(speeds(heat).items()):
            y = top + place * BAR_PITCH
            label = f"{format_ms(heat.ms(runtime))} ms"
            if runtime in heat.marks:
                label += f" ({MARKS[heat.marks[runtime]][0]})"
            if runtime == "sprat" and heat.ratio():
                label += f", {speed:.2f}x"
            shapes.append(bar(start, y, speed * unit_width, runtime))
            style = "strong" if runtime == "sprat" else ""
            shapes.append(text(start + max(speed, 1) * unit_width + 5, y + 9, label, style))
    x, bottom = start + unit_width, TOP + len(heats) * row_height - GAP
    return [*shapes, f'<line x1="{x:.0f}" x2="{x:.0f}" y1="{TOP - 4}" y2="{bottom}"/>']


def to_svg(results: Results) -> str:
    threads = results.thread_counts()[0]
    groups: dict[str, Sequence[Heat]] = {"Whole jobs": results.select_jobs(threads)}
    groups |= {
        f"Classifiers, {precision}": results.select(threads, precision) for precision in ("int8", "fp32")
    }
    groups = {title: group for title, group in groups.items() if group}
    heats = [heat for group in groups.values() for heat in group]
    runtimes = [runtime for runtime in COLOURS if any(runtime in heat.rounds_ms for heat in heats)]
    rows = max(sum(len(heat.rounds_ms) * BAR_PITCH + GAP for heat in group) for group in groups.values())
    width, height = max(len(groups), 2) * PANEL_WIDTH + 16, TOP + rows

    heading = f"Speed relative to the fastest rival; longer is faster. {results.cpu}, {results.isa}, "
    shapes = [text(16, 24, heading + thread_words(threads), "strong large")]
    for place, runtime in enumerate(runtimes):
        shapes += [bar(16 + place * 110, 38, 14, runtime), text(35 + place * 110, 47, runtime)]
    for column, (title, group) in enumerate(groups.items()):
        shapes += panel(title, group, 16 + column * PANEL_WIDTH, rows // len(group))
    for mark in sorted({mark for heat in heats for mark in heat.marks.values()}):
        shapes.append(text(16, height + 6, "({}) {}".format(*MARKS[mark])))
        height += 16
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}" width="{width}">',
            f"<style>{STYLE}</style>",
            '<rect class="paper" width="100%" height="100%" rx="6"/>',
            *shapes,
            "</svg>\n",
        ]
    )
