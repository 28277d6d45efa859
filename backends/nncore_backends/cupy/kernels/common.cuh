// What every kernel file starts with. A file is compiled once for each REAL, the dtype of its arrays,
// and each OPERAND, the dtype that matrix products read.
//
// The launcher reads each kernel's signature: a pointer that is not const counts as written, and a
// Fault* is supplied by the device. Every field of a struct argument is eight bytes wide.

using int64 = long long;
using word = unsigned int;
struct bfloat16 { unsigned short bits; };
using real = REAL;
using operand = OPERAND;

#define KERNEL extern "C" __global__ __launch_bounds__(1024) void
#define INLINE __device__ __forceinline__
#define EACH_LANE(i) _Pragma("unroll") for (int i = 0; i < 4; i++)
#define EACH_COLUMN(j, width) for (int64 j = threadIdx.x; j < (width); j += blockDim.x)  // Shared by a block.

// An argument that is read where it lies, and not copied. Cards before Volta cannot do that.
#if __CUDA_ARCH__ >= 700
#define IN_PLACE const __grid_constant__
#else
#define IN_PLACE const
#endif

template <class T> INLINE T smaller(T a, T b) { return b < a ? b : a; }
template <class T> INLINE T larger(T a, T b) { return a < b ? b : a; }
INLINE float infinity() { return __uint_as_float(0x7F800000u); }
INLINE int64 thread_number() { return int64(blockIdx.x) * blockDim.x + threadIdx.x; }

// ---- Indices ----

// The first index that was out of range. The host reads it at the next transfer.
struct Fault { unsigned long long raised; int64 index, limit; };

INLINE bool in_range(int64 index, int64 limit, Fault* fault) {
    if (0 <= index && index < limit) return true;
    if (atomicExch(&fault->raised, 1ull) == 0) fault->index = index, fault->limit = limit;
    return false;
}

// How many of the sorted values are at most `bound`.
INLINE int64 count_up_to(const int64* sorted, int64 length, int64 bound) {
    int64 low = 0, high = length;
    while (low < high) {
        int64 middle = (low + high) >> 1;
        if (sorted[middle] <= bound) low = middle + 1; else high = middle;
    }
    return low;
}

// ---- Four neighbouring elements, moved in one access where they are aligned ----

template <class T> struct alignas(16) Four {
    T lanes[4];
    INLINE T& operator[](int i) { return lanes[i]; }
    INLINE const T& operator[](int i) const { return lanes[i]; }
};
template <> struct alignas(8) Four<bfloat16> {
    word pairs[2];
    INLINE bfloat16 operator[](int i) const { return {static_cast<unsigned short>(pairs[i / 2] >> i % 2 * 16)}; }
};
using Quad = Four<real>;

template <class T> INLINE bool is_whole(const T* at, int64 left) {
    return left >= 4 && reinterpret_cast<unsigned long long>(at) % alignof(Four<T>) == 0;
}

// row[column : column + 4], with `beyond` in place of what lies past `width`.
INLINE Quad load(const real* row, int64 column, int64 width, real beyond = 0) {
    if (is_whole(row + column, width - column)) return *reinterpret_cast<const Quad*>(row + column);
    Quad quad;
    EACH_LANE(i) quad[i] = column + i < width ? row[column + i] : beyond;
    return quad;
}

template <class T> INLINE void store(T* row, int64 column, int64 width, Four<T> quad) {
    if (is_whole(row + column, width - column)) *reinterpret_cast<Four<T>*>(row + column) = quad;
    else EACH_LANE(i) if (column + i < width) row[column + i] = quad[i];
}

INLINE void add_to(Quad& total, Quad term, real weight = 1) { EACH_LANE(i) total[i] += weight * term[i]; }

// Σ weight(k) · term(k) for k < count, in order. Four terms are loaded at a time, so that their waits overlap.
// A term of weight 0 is not loaded.
template <class Term, class Weight> INLINE Quad sum_terms(int64 count, Term term, Weight weight) {
    Quad total = {};
    for (int64 first = 0; first < count; first += 4) {
        real weights[4];
        Quad terms[4];
        EACH_LANE(k) weights[k] = first + k < count ? weight(first + k) : 0;
        EACH_LANE(k) terms[k] = weights[k] != 0 ? term(first + k) : Quad{};
        EACH_LANE(k) add_to(total, terms[k], weights[k]);
    }
    return total;
}

template <class Term> INLINE Quad sum_terms(int64 count, Term term) {
    return count == 1 ? term(0) : sum_terms(count, term, [](int64) { return real(1); });
}

// The sum of `parts` quads that lie `stride` apart: a product whose depth was split, for example.
INLINE Quad sum_parts(const real* row, int64 column, int64 width, int64 parts, int64 stride) {
    return sum_terms(parts, [=](int64 part) { return load(row + part * stride, column, width); });
}

// ---- Covering a matrix ----

// Quad number n of a matrix, counted row by row.
struct Cell { int64 row, column; };

INLINE Cell cell_of(int64 width, int64 n) {
    int64 quads = (width + 3) >> 2, row = n / quads;
    return {row, (n - row * quads) * 4};
}

// A thread's way through a matrix, in steps of the whole launch, without a division at each step.
struct Walk { int64 row, column; Cell step; };

INLINE Walk walk_over(int64 width) {
    Cell first = cell_of(width, thread_number());
    return {first.row, first.column, cell_of(width, int64(gridDim.x) * blockDim.x)};
}

INLINE void advance(int64& row, int64& column, Cell step, int64 width) {
    row += step.row, column += step.column;
    if (column >= width) row++, column -= (width + 3) & ~3ll;
}

// Run the statement for this thread's share of the quads, as `row` and `column`. The width is not 0.
#define EACH_CELL(rows, width) \
    for (auto [row, column, step] = walk_over(width); row < (rows); advance(row, column, step, width))

// ---- Operands of matrix products ----

// Take the leading piece off each lane, and leave the rest. Three bfloat16 pieces add up to a float32 exactly.
INLINE void take_piece(Quad& rest, Quad& piece) { piece = rest, rest = {}; }

// Two numbers, each rounded to the nearest bfloat16, in one word.
INLINE word round_pair(float low, float high) {
#if __CUDA_ARCH__ >= 800
    word pair;
    asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
    return pair;
#else
    auto round = [](float x) {
        word bits = __float_as_uint(x);
        return x == x ? (bits + 0x7FFFu + (bits >> 16 & 1)) >> 16 : 0x7FFFu;
    };
    return round(low) | round(high) << 16;
#endif
}

INLINE void take_piece(Quad& rest, Four<bfloat16>& piece) {
#pragma unroll
    for (int i = 0; i < 4; i += 2) {
        word pair = piece.pairs[i / 2] = round_pair(rest[i], rest[i + 1]);
        rest[i] -= __uint_as_float(pair << 16), rest[i + 1] -= __uint_as_float(pair & 0xFFFF0000u);
    }
}

template <class T = operand> INLINE Four<T> take_piece(Quad& rest) {
    Four<T> piece;
    take_piece(rest, piece);
    return piece;
}

// ---- Reductions over a block of whole warps, in a fixed order. Every thread gets the result. ----

template <class T, class Join> INLINE T reduce_block(T value, T neutral, Join join) {
    __shared__ T of_warp[32];
    auto reduce_warp = [&] {
        for (int gap = 16; gap; gap /= 2) value = join(value, __shfl_xor_sync(~0u, value, gap));
    };
    reduce_warp();
    if (blockDim.x == 32) return value;
    word lane = threadIdx.x % 32;
    __syncthreads();  // An earlier reduction may still be reading.
    if (lane == 0) of_warp[threadIdx.x / 32] = value;
    __syncthreads();
    value = lane < blockDim.x / 32 ? of_warp[lane] : neutral;
    reduce_warp();
    return value;
}

template <class T> INLINE T block_sum(T value) {
    return reduce_block(value, T(0), [](T a, T b) { return a + b; });
}
