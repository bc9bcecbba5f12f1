import argparse
import json
import re
from pathlib import Path

from benchmarks import api, convert, prepared, solve, spmv
from benchmarks.measure import Bench
from dsparse.kernels.devices import has_gpu
from dsparse.local.checks import check_device

SUITES = {
    "spmv": spmv.run,
    "prepared": prepared.run,
    "convert": convert.run,
    "solve": solve.run,
    "api": api.run,
}
ENTRIES = {"tiny": 20_000, "small": 5_000_000, "large": 105_000_000}


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser("python -m benchmarks")
    parser.add_argument("suite", choices=SUITES)
    parser.add_argument("--device", choices=("cpu", "cuda"), help="default: cuda if there is a GPU")
    parser.add_argument("--size", choices=ENTRIES, help="default: large on a GPU, small on the CPU")
    parser.add_argument("--only", default="", type=re.compile, help="a pattern of group names")
    parser.add_argument("--matrices", type=Path, help="a folder of real matrices to time too")
    parser.add_argument("--json", type=Path, help="write the results here too")
    parser.add_argument("--chart", type=Path, help="draw the results here, as .svg or .png")
    options = parser.parse_args(arguments)

    device = check_device(options.device or ("cuda" if has_gpu() else "cpu"))
    size = options.size or ("large" if device == "cuda" else "small")
    bench = Bench(device, ENTRIES[size], options.only, options.matrices)
    try:
        SUITES[options.suite](bench)
    finally:
        results = bench.report.finish()
        if options.json:
            options.json.write_text(json.dumps(results, indent=1))
    if options.chart:
        from benchmarks import charts

        charts.ratios(results, options.chart)


if __name__ == "__main__":
    main()
