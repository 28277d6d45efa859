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

template <class T> struct alignas(sizeof(T) == 2 ? 8 : 16) Four {
    T lanes[4];
    INLINE T& operator[](int i) { return lanes[i]; }
    INLINE const T& operator[](int i) const { return lanes[i]; }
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

// The quad that a thread owns when a launch covers a matrix of that width. It may lie past the last row.
struct Cell { int64 row, column; };

INLINE Cell cell_of(int64 width, int64 thread = thread_number()) {
    int64 quads = (width + 3) >> 2, row = thread / quads;
    return {row, (thread - row * quads) * 4};
}

// ---- Operands of matrix products ----

// Round `value` to an operand, and return what the rounding left out.
INLINE real round_to(real& rounded, real value) { return rounded = value, 0; }

INLINE real round_to(bfloat16& rounded, float value) {
    word bits = __float_as_uint(value);
    bits = value == value ? (bits + 0x7FFFu + (bits >> 16 & 1)) & 0xFFFF0000u : 0x7FC00000u;
    rounded.bits = bits >> 16;
    return value - __uint_as_float(bits);
}

// Take the leading piece off each lane. Three bfloat16 pieces add up to a float32 exactly.
INLINE Four<operand> take_piece(Quad& rest) {
    Four<operand> piece;
    EACH_LANE(i) rest[i] = round_to(piece[i], rest[i]);
    return piece;
}

// The sum of `parts` quads that lie `stride` apart: a product whose depth was split, for example.
INLINE Quad sum_parts(const real* row, int64 column, int64 width, int64 parts, int64 stride) {
    Quad total = {};
#pragma unroll 4
    for (int64 part = 0; part < parts; part++) add_to(total, load(row + part * stride, column, width));
    return total;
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
