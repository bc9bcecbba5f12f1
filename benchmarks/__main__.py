import argparse
import json
import re
from pathlib import Path
from typing import Any

from benchmarks import api, convert, prepared, scaling, solve, spmv, sweep
from benchmarks.measure import Bench
from dsparse.cli.common import whole_number
from dsparse.kernels.devices import has_gpu
from dsparse.local.checks import check_device

SUITES = {
    "spmv": spmv.run,
    "prepared": prepared.run,
    "convert": convert.run,
    "solve": solve.run,
    "api": api.run,
    "sweep": sweep.run,
}
ENTRIES = {"tiny": 20_000, "small": 5_000_000, "large": 105_000_000}


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("python -m benchmarks")
    add = parser.add_argument
    add("suite", choices=[*SUITES, "scaling"])
    add("--device", choices=("cpu", "cuda"), help="default: cuda if there is a GPU")
    add("--size", choices=ENTRIES, help="default: large on a GPU, small on the CPU")
    add("--only", default="", type=re.compile, help="a pattern of group names")
    add("--matrices", type=Path, help="a folder of real matrices to time too")
    add("--json", type=Path, help="write the results here too")
    add("--chart", type=Path, help="draw the results here, as .svg or .png")
    add = parser.add_argument_group("scaling").add_argument
    add("--workers", nargs="+", type=whole_number, default=[1, 2, 4], help="default: 1 2 4")
    add("--scheduler", metavar="ADDRESS", help="default: a local cluster")
    add("--transport", choices=("auto", "nccl", "host"), default="auto")
    add("--project", action="store_true", help="also project CG to 512 GPUs, by a model")
    return parser


def _compare(options: argparse.Namespace) -> dict[str, Any]:
    device = check_device(options.device or ("cuda" if has_gpu() else "cpu"))
    size = options.size or ("large" if device == "cuda" else "small")
    bench = Bench(device, ENTRIES[size], options.only, options.matrices)
    SUITES[options.suite](bench)
    return bench.report.finish()


def main(arguments: list[str] | None = None) -> None:
    options = _parser().parse_args(arguments)
    results = (scaling.run if options.suite == "scaling" else _compare)(options)
    if options.json:
        options.json.write_text(json.dumps(results, indent=1))
    if options.chart:
        from benchmarks import charts

        (charts.scaling if options.suite == "scaling" else charts.ratios)(results, options.chart)


if __name__ == "__main__":
    main()
