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

ASSEMBLE = """
    from nncore_backends.numba.ops.products import multiply
    from nncore_jit import machine_code
    from nncore_jit.compiler.pipeline import compile_module
    a, like = (np.dtype("float32"), 2, False), (np.dtype("{operand}"), 1, False)
    module = compile_module(multiply, (int, int, a, a, a, int, int, like), True, "entry")
    module.triple = machine_code.TRIPLE
    print(machine_code.target_machine().emit_assembly(module))
"""
ASSEMBLE_BYTES = """
    from nncore_backends.numba.machine.language import kernel
    from nncore_backends.numba.ops.byte_tiles import ByteRows, multiply_bytes
    from nncore_jit import machine_code, tasks
    from nncore_jit.compiler.pipeline import compile_module

    @kernel
    def multiply(task, out, rows, panels):
        multiply_bytes(out, rows, 0, len(out), panels)

    out, items = np.empty((1, 1), "float32"), np.empty((1, 1), "int32")
    signature = tasks._flatten((0, out, ByteRows(items, out[0]), items[None]), [])
    module = compile_module(multiply, signature, True, "entry")
    module.triple = machine_code.TRIPLE
    print(machine_code.target_machine().emit_assembly(module))
"""
ON_ARM = """
    from nncore_jit import machine_code
    machine_code.binding.initialize_all_targets()
    machine_code.binding.initialize_all_asmprinters()
    machine_code.TRIPLE, machine_code.FEATURES = "aarch64-unknown-linux-gnu", "+neon,+dotprod"
"""


def longest_loop(assembly, instruction):
    """The run of instructions without a jump that has the most of this one."""
    runs = re.split(r"^\.LBB\w+:|^\t(?:j|b\.).*", assembly, flags=re.MULTILINE)
    return max(runs, key=lambda run: len(re.findall(instruction, run)))


@pytest.mark.parametrize(
    ("features", "operand", "instruction", "sums"),
    [
        (AVX2, "float32", r"vfmadd231ps.*%ymm", 12),
        (AVX512, "float32", r"vfmadd231ps.*%zmm", 16),
        (f"{AVX512},+avx512bf16", "uint32", r"vdpbf16ps.*%zmm", 16),
    ],
)
def test_the_tile_keeps_its_sums_in_registers(python, features, operand, instruction, sums):
    assembly = python(ASSEMBLE.format(operand=operand), NUMBA_CPU_FEATURES=features).stdout
    assert "__truncsfbf2" not in assembly, "rounding to bfloat16 calls a library"
    assert ("vcvtneps2bf16" in assembly) == (operand == "uint32")
    loop = longest_loop(assembly, instruction)
    assert len(re.findall(instruction, loop)) == 4 * sums
    assert not re.search(r"%[yz]mm\d+, .*\(", loop), "the loop stores a vector"


def test_the_tile_keeps_its_sums_in_registers_on_arm(python):
    loop = longest_loop(python(ASSEMBLE.format(operand="float32"), ON_ARM).stdout, "fmla")
    assert loop.count("fmla") == 4 * 16
    assert not re.search(r"\tst(r|p|ur)\t", loop), "the loop stores a register"


@pytest.mark.parametrize(
    ("features", "instruction", "sums"),
    [
        (AVX2, r"vpmaddubsw.*%ymm", 8),
        (f"{AVX2},+avxvnni", r"vpdpbusd.*%ymm", 8),
        (f"{AVX512},+avx512vnni", r"vpdpbusd.*%zmm", 16),
        (None, "sdot", 16),
    ],
)
def test_the_tile_of_bytes_keeps_its_sums_in_registers(python, features, instruction, sums):
    done = python(ASSEMBLE_BYTES, NUMBA_CPU_FEATURES=features) if features else python(ASSEMBLE_BYTES, ON_ARM)
    loop = longest_loop(done.stdout, instruction)
    assert len(re.findall(instruction, loop)) == sums
    assert not re.search(r"%[yz]mm\d+, .*\(|\tst(r|p|ur)\t", loop), "the loop stores a vector"


def test_the_vectors_and_blocks_of_avx512_give_right_results(python, tmp_path):
    """The kernels are shaped for AVX-512 and compiled for this processor, with bfloat16 modelled."""
    before = """
        from nncore_jit import machine_code
        features, machine_code.FEATURES = machine_code.FEATURES, "+avx512f,+avx512bf16"
    """
    script = """
        from nncore_backends.numpy import ArrayBackend
        from tests.backends.numba import bfloat16, calls
        used = bfloat16.model_instructions()
        machine_code.FEATURES, backend.has_reduced_precision = features, True
        assert "AVX-512" in backend.device
        for group, tolerance, *precision in [
            *((group, 3e-6) for group in (calls.products, calls.sparse_products, calls.projections)),
            (calls.projections, 3e-2, "reduced"),
        ]:
            found = calls.leaves(group(backend, calls.Draw("float32"), *precision))
            calls.assert_close(found, calls.leaves(group(ArrayBackend(), calls.Draw("float64"))), tolerance)
        for depth in (1, 62, 97, 771):
            a, b = calls.Draw("float32")(47, depth), calls.Draw("float32")(depth, 70)
            found = [
                backend.matmul(a, b, False, False, "reduced"),
                backend.matmul(a.T.copy(), b.T.copy(), True, True, "reduced"),
            ]
            calls.assert_close(found, [bfloat16.rounded(a) @ bfloat16.rounded(b)] * 2, 3e-6)
        assert used == {"vcvtneps2bf16", "vdpbf16ps"}
    """
    python(script, before, NNCORE_CACHE_DIR=tmp_path)


@pytest.mark.parametrize(("vendor", "expected"), [("-sse4a", "float32"), ("+sse4a", "reduced")])
def test_bfloat16_is_chosen_only_where_it_is_faster(python, vendor, expected):
    features = f"{AVX512},+avx512bf16,{vendor}"
    assert (
        python("print(backend.resolve_precision('auto'))", NUMBA_CPU_FEATURES=features).stdout.strip()
        == expected
    )
