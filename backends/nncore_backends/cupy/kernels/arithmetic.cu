// Elementwise arithmetic on matrices that broadcast, and sums.

enum Operation { ADD, SUBTRACT, MULTIPLY, DIVIDE, LESS, EQUAL, WHERE };

// How far an operand moves for each row and each column of the result: 0 where it is broadcast.
struct Steps {
    int64 row, column;
    INLINE int64 at(int64 i, int64 j) const { return i * row + j * column; }
};

// An operand that is null is `number` everywhere. Comparisons write `truth`, and the others `out`.
KERNEL combine(int operation, const real* a, Steps a_steps, const real* b, Steps b_steps, const int64* condition,
               Steps condition_steps, real number, int64 rows, int64 width, real* out, int64* truth) {
    int64 at = thread_number(), i = at / width, j = at - i * width;
    if (i >= rows) return;
    real left = a ? a[a_steps.at(i, j)] : number, right = b ? b[b_steps.at(i, j)] : number;
    switch (operation) {
        case ADD: out[at] = left + right; break;
        case SUBTRACT: out[at] = left - right; break;
        case MULTIPLY: out[at] = left * right; break;
        case DIVIDE: out[at] = left / right; break;
        case LESS: truth[at] = left < right; break;
        case EQUAL: truth[at] = left == right; break;
        case WHERE: out[at] = condition[condition_steps.at(i, j)] ? left : right; break;
    }
}

// Exactly one of the three results is not null.
KERNEL cast(const real* x, int64 size, float* as_float32, double* as_float64, int64* as_int64) {
    int64 i = thread_number();
    if (i >= size) return;
    if (as_float32) as_float32[i] = x[i];
    if (as_float64) as_float64[i] = x[i];
    if (as_int64) as_int64[i] = x[i];
}

// Each block sums one stretch of x, and divides by `divisor`.
KERNEL sum_stretches(const real* x, int64 size, int64 stretch, int64 divisor, real* out) {
    int64 start = blockIdx.x * stretch, stop = smaller(start + stretch, size);
    real sum = 0;
#pragma unroll 4
    for (int64 i = start + threadIdx.x; i < stop; i += blockDim.x) sum += x[i];
    sum = block_sum(sum);
    if (threadIdx.x == 0) out[blockIdx.x] = sum / divisor;
}

// Row i of the result is the sum of `slab` rows of x, from row i·slab.
KERNEL sum_slabs(const real* x, int64 rows, int64 width, int64 slab, real* out, int64 slabs) {
    EACH_CELL(slabs, width) {
        Quad sum = sum_parts(x + row * slab * width, column, width, smaller(slab, rows - row * slab), width);
        store(out + row * width, column, width, sum);
    }
}
