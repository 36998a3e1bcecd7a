"""Race sprat against onnxruntime-web and LiteRT.js, in Node, on one thread.

make race-web
make race-web RACE="minilm_int8 --rounds 3"

Each rival runs its own format, and sprat runs both files. All take turns in one process. A ratio is the
faster rival's time over sprat's on that rival's file.
"""

import argparse
import json
import statistics
import subprocess
import sys
from pathlib import Path

from tools.race import apps
from tools.race.forms import ensure_form
from tools.race.results import format_ms, table
from tools.race.side import ROOT, environment_with
from tools.web.litert_forms import TOKENS
from tools.zoo import PRECISIONS, Network, Precision, zoo_folder

MODELS = ("mobilenet_v2", "efficientnet_b0", "minilm")
HEATS = {f"{model}_{precision}": (model, precision) for precision in PRECISIONS for model in MODELS}
RIVALS = {"onnx": "onnxruntime-web", "tflite": "LiteRT.js"}
# Enough to show that both run the same network.
LEAST_AGREEMENT_DB = {"fp32": 60, "int8": 10}


def ensure_litert_form(name: str, form: str, *sources: Path) -> Path:
    path = zoo_folder().resolve() / f"{name}.tflite"
    if not path.exists():
        print(f"converting {path.name}", file=sys.stderr, flush=True)
        partial = path.with_stem("partial")
        partial.unlink(missing_ok=True)
        command = [sys.executable, "-m", "tools.web.litert_forms", form, str(partial), *map(str, sources)]
        subprocess.run(command, env=environment_with("litert-converter"), check=True, stdout=sys.stderr)
        partial.replace(path)
    return path


def ensure_files(model: str, precision: Precision) -> dict[str, Path]:
    if model == "minilm":
        onnx = apps.MINILM if precision == "fp32" else apps.MINILM_INT8
        apps.ensure_files(zoo_folder() / "apps", [onnx])
        tflite = ensure_litert_form("minilm_fp32", "minilm")
        if precision == "int8":
            tflite = ensure_litert_form("minilm_int8", "dynamic", tflite)
        return {"onnx": zoo_folder() / "apps" / onnx, "tflite": tflite}
    tflite = ensure_form(Network(model), precision, "tflite")
    if precision == "int8":
        tflite = ensure_litert_form(f"{model}_int8_float_ends", "float_ends", tflite)
    return {"onnx": ensure_form(Network(model), precision, "onnx"), "tflite": tflite}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("heats", nargs="*", metavar="NAME", help=f"default: {' '.join(HEATS)}")
    parser.add_argument("--rounds", type=int, default=15, help="of three calls each; default: 15")
    parser.add_argument("--node", default="node", metavar="PROGRAM", help="default: Emscripten's")
    args = parser.parse_args()
    if unknown := set(args.heats) - set(HEATS):
        parser.error(f"there is no {min(unknown)}. Choose from: {', '.join(HEATS)}")

    rows, ratios = [], {precision: list[float]() for precision in PRECISIONS}
    for name in args.heats or HEATS:
        model, precision = HEATS[name]
        files = ensure_files(model, precision)
        request = {"files": files, "rounds": args.rounds, "tokens": TOKENS}
        # Without the baseline compiler, no runtime waits for its code to be optimised.
        command = [args.node, "--no-liftoff", "--wasm-lazy-compilation", ROOT / "build/race-web/race/heat.js"]
        finished = subprocess.run(
            [*command, json.dumps(request, default=str)], capture_output=True, text=True
        )
        if finished.returncode != 0:
            sys.exit(f"{name} failed:\n{finished.stderr}")
        heat = json.loads(finished.stdout.splitlines()[-1])
        pairs = [heat[form] for form in RIVALS]
        for rival, pair in zip(RIVALS.values(), pairs, strict=True):
            if not (pair["agreementDb"] or 0) >= LEAST_AGREEMENT_DB[precision]:
                sys.exit(f"{name}: sprat and {rival} agree to only {pair['agreementDb']} dB")
        medians = [[statistics.median(pair[side]) for side in ("spratMs", "rivalMs")] for pair in pairs]
        own, rivals = min(medians, key=lambda times: times[1])
        ratios[precision].append(rivals / own)
        times = [format_ms(ms) for pair in medians for ms in pair]
        rows.append([model, precision, *times, f"{rivals / own:.2f}x"])
        print(*rows[-1], file=sys.stderr, flush=True)

    print(f"{heat['machine']}, one thread. Median processor time in ms; MiniLM has {TOKENS} tokens.\n")
    columns = [title for form, rival in RIVALS.items() for title in (f"sprat, .{form}", rival)]
    print(table(["Model", "Precision", *columns, "Ratio"], rows), end="\n\n")
    for precision, each in ratios.items():
        if each:
            print(
                f"{precision}: geometric mean {statistics.geometric_mean(each):.2f}x, lowest {min(each):.2f}x"
            )


if __name__ == "__main__":
    main()
