"""What the processor can do, and the shape of the register tile that suits it."""

from nncore_jit.machine_code import FEATURES, TRIPLE

IS_X86 = TRIPLE.startswith("x86_64")
IS_ARM = TRIPLE.startswith(("aarch64", "arm64"))


def has(feature: str) -> bool:
    return f"+{feature}" in FEATURES.split(",")


# A kernel's vector spans two or four registers. A tile's sums, one vector for each of its rows, must
# leave enough registers free for the operands. On NEON, LLVM loads many of those early.
if has("avx512f"):
    INSTRUCTIONS, VECTOR_BYTES, TILE_ROWS = "AVX-512", 128, 8
elif has("avx2"):
    INSTRUCTIONS, VECTOR_BYTES, TILE_ROWS = "AVX2", 64, 6
elif IS_ARM:
    INSTRUCTIONS, VECTOR_BYTES, TILE_ROWS = "NEON", 64, 4
else:
    INSTRUCTIONS, VECTOR_BYTES, TILE_ROWS = "generic", 32, 6

CACHE_LINE = 64
HAS_PAIR_DOT = has("avx512f") and has("avx512bf16")
"""Whether one instruction multiplies and adds pairs of bfloat16 numbers."""
PAIR_DOT_IS_FASTER = HAS_PAIR_DOT and has("sse4a")
"""It doubles the rate on AMD's processors, which alone have SSE4a. Intel's gain nothing, or lose half."""

BYTE_FEATURE = next(filter(has, ("avx512vnni", "avxvnni", "avx2", "dotprod")), "")
"""The feature that multiplies 8-bit integers best."""
BYTE_OFFSET = 128 if BYTE_FEATURE.endswith("vnni") else 0
"""VNNI's left factors have no sign, so they are stored with this added."""
BYTE_TILE_ROWS = TILE_ROWS if BYTE_FEATURE == "avx512vnni" else 4
