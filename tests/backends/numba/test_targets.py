"""One source for every processor: run what this machine can, and read the instructions for the rest."""

import platform
import re

import pytest

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(platform.machine() != "x86_64", reason="these are for x86"),
]

AVX2 = "+avx2,+fma"
AVX512 = f"{AVX2},+avx512f,+avx512vl,+avx512bw,+avx512dq"


@pytest.mark.parametrize(
    ("features", "operand", "instruction", "sums"),
    [
        (AVX2, "float32", r"vfmadd231ps.*%ymm", 12),
        (AVX512, "float32", r"vfmadd231ps.*%zmm", 16),
        (f"{AVX512},+avx512bf16", "uint32", r"vdpbf16ps.*%zmm", 16),
    ],
)
def test_the_tile_keeps_its_sums_in_registers(python, features, operand, instruction, sums):
    script = f"""
        from nncore_backends.numba.machine import compiler
        from nncore_backends.numba.ops.products import multiply
        a = np.empty((0, 0), np.float32)
        module = compiler.optimised_module(multiply, (1, a, a, a, 1, 4, np.empty(0, "{operand}")), "entry")
        print(compiler.target_machine().emit_assembly(module))
    """
    assembly = python(script, NUMBA_CPU_FEATURES=features).stdout
    assert "__truncsfbf2" not in assembly, "rounding to bfloat16 calls a library"
    blocks = re.split(r"^\.LBB\w+:", assembly, flags=re.MULTILINE)
    loop = max(blocks, key=lambda block: len(re.findall(instruction, block))).partition("\tj")[0]
    assert len(re.findall(instruction, loop)) == 4 * sums
    assert not re.search(r"%[yz]mm\d+, .*\(", loop), "the loop stores a vector"


@pytest.mark.parametrize(("vendor", "expected"), [("-sse4a", "float32"), ("+sse4a", "reduced")])
def test_bfloat16_is_chosen_only_where_it_is_faster(python, vendor, expected):
    features = f"{AVX512},+avx512bf16,{vendor}"
    assert (
        python("print(backend.resolve_precision('auto'))", NUMBA_CPU_FEATURES=features).stdout.strip()
        == expected
    )
