"""Compiles every CUDA template with NVRTC, which needs no GPU."""

import pytest

from dsparse.kernels.cuda.template import (
    FOLDER,
    THREADS,
    compiler_options,
    cuda_type,
    read_templates,
)
from dsparse.kernels.dtypes import product_dtype, threshold

from .helpers import DTYPES

FILES = sorted(path.name for path in FOLDER.glob("*.cu"))
# Between them, the two sets of constants reach both sides of each compile-time branch.
SIZES = {"PASSES": 4, "STEP": 30, "SLACK": 2, "TILE": 512, "LINES": 64, "ITEMS": 4}
SIZES |= {"ELEMENTS": 1024, "PATCHES": 4, "PACK": 1, "X_PACK": 1, "SLOTS": 64, "LONG": 64}
SIZES |= {
    "COUNT": 7,
    "ROWS": 1,
    "IN_FLIGHT": 4,
    "SURE_PLANES": 2,
    "PLANES": 3,
    "BLOCK": 1,
    "USED": 59,
}
SCALAR = {"R": 1, "C": 1, "BAND": 1, "LANES": 1, "RUN": 8, "TEAM": 4}
BLOCKED = {"R": 7, "C": 6, "BAND": 4, "LANES": 2, "RUN": 1, "TEAM": 16, "BLOCK": 300}
ONLY_FOR = {
    "add_triplets": lambda dtype: dtype.itemsize >= 4,
    **dict.fromkeys(
        ("combine", "project", "add_rows", "append_row", "add_at_and_dot", "unite", "scale_blocks"),
        lambda dtype: dtype.char in "fdFD",
    ),
    **dict.fromkeys(("find_extremes", "find_extreme"), lambda dtype: dtype.char in "iIlLfd"),
    "sum_duplicates": lambda dtype: dtype.name not in ("float16", "bfloat16"),
}


def instance(template, dtype, wide):
    total = cuda_type(product_dtype((dtype,), "", None))
    types = dict.fromkeys(("Value", "OtherValue", "X", "Y", "From"), cuda_type(dtype))
    types |= {"T": total, "Alpha": total, "Beta": total + "*" * wide, "Word": "u32"}
    types |= {"To": "bf16" if wide else "Complex<f64>", "Tol": cuda_type(threshold(0, dtype).dtype)}
    types["S"] = "Complex<f64>" if dtype.kind == "c" else "f64"
    types["Stored"] = "u8" if wide else types["Value"]
    index = "i64" if wide else "i32"
    given = [
        (types.get(p.type, index) if p.type in template.types else p.type) + "*" * p.is_pointer
        for p in template.parameters
    ]
    known = SIZES | (BLOCKED if wide else SCALAR)
    return template.instantiate(given, {name: known.get(name, wide) for name in template.constants})


def compile_errors(source, names, architecture):
    nvrtc = pytest.importorskip("cuda.bindings.nvrtc")
    _, program = nvrtc.nvrtcCreateProgram(source.encode(), b"kernels.cu", 0, [], [])
    for name in names:
        nvrtc.nvrtcAddNameExpression(program, name.encode())
    options = [
        option.encode()
        for option in (*compiler_options(THREADS), "-default-device", f"-arch={architecture}")
    ]
    (status,) = nvrtc.nvrtcCompileProgram(program, len(options), options)
    log = b" " * nvrtc.nvrtcGetProgramLogSize(program)[1]
    nvrtc.nvrtcGetProgramLog(program, log)
    return log.decode() if status != nvrtc.nvrtcResult.NVRTC_SUCCESS else None


@pytest.mark.parametrize(("wide", "architecture"), [(False, "sm_90"), (True, "sm_75")])
@pytest.mark.parametrize("file", FILES)
def test_every_kernel_compiles_for_every_type(file, wide, architecture):
    templates = read_templates(file).values()
    source = next(iter(templates)).source
    assert len(templates) == source.count("\nKERNEL ")
    names = {
        instance(template, dtype, wide)
        for template in templates
        for dtype in filter(ONLY_FOR.get(template.name, lambda _: True), DTYPES)
    }
    assert compile_errors(source, sorted(names), architecture) is None


def test_arguments_that_do_not_fit_the_signature_are_refused():
    digest = read_templates("values.cu")["digest"]
    assert digest.instantiate(["u32*", "i64", "u64*"], {"ITEMS": 2}) == "digest<u32, 2>"
    with pytest.raises(TypeError, match="size is f64, not i64"):
        digest.instantiate(["u32*", "f64", "u64*"], {"ITEMS": 2})
    with pytest.raises(TypeError, match="takes the constants"):
        digest.instantiate(["u32*", "i64", "u64*"], {"R": 1})
