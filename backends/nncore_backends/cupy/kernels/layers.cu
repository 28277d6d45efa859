// Embeddings, embedding bags and layer normalisation.
#include "random.cuh"

KERNEL embed(const real* table, int64 table_rows, int64 width, const int64* ids, int64 batch, int64 words,
             const real* mixing, int64 slots, Mask mask, real* out, Fault* fault) {
    auto [row, column] = cell_of(width);
    if (row >= batch * slots) return;
    Quad sum = {};
    if (mixing) {
        const real* weights = mixing + row % slots * words;
        ids += row / slots * words;
#pragma unroll 4
        for (int64 j = 0; j < words; j++)
            if (in_range(ids[j], table_rows, fault) && weights[j] != 0)
                add_to(sum, load(table + ids[j] * width, column, width), weights[j]);
    } else if (in_range(ids[row], table_rows, fault)) {
        sum = load(table + ids[row] * width, column, width);
    }
    store(out + row * width, column, width, drop(sum, row * width + column, mask));
}

KERNEL unmix(const real* gradient, int64 batch, int64 width, const real* mixing, int64 slots, int64 words, Mask mask,
             real* out) {
    auto [row, column] = cell_of(width);
    if (row >= batch * words) return;
    Quad sum = {};
    for (int64 slot = 0; slot < slots; slot++) {
        real weight = mixing[slot * words + row % words];
        int64 start = (row / words * slots + slot) * width;
        if (weight != 0) add_to(sum, drop(load(gradient + start, column, width), start + column, mask), weight);
    }
    store(out + row * width, column, width, sum);
}

// One block of TEAM × TEAM threads for each bag: TEAM quads at a time, each summed over the entries by TEAM threads.
KERNEL embedding_bag(const real* table, int64 table_rows, int64 width, const int64* ids, const real* weights,
                     int64 entries, const int64* offsets, real* out) {
    constexpr int TEAM = 16;
    __shared__ Quad shares[TEAM][TEAM];
    int quad = threadIdx.x % TEAM, member = threadIdx.x / TEAM;
    int64 start = smaller(larger(offsets[blockIdx.x], 0ll), entries), stop = smaller(offsets[blockIdx.x + 1], entries);
    for (int64 first = 0; first < width; first += 4 * TEAM) {
        int64 column = first + 4 * quad;
        Quad sum = {};
#pragma unroll 4
        for (int64 i = start + member; i < stop; i += TEAM)
            if (0 <= ids[i] && ids[i] < table_rows) add_to(sum, load(table + ids[i] * width, column, width), weights[i]);
        shares[member][quad] = sum;
        __syncthreads();
        if (member == 0) {
            for (int other = 1; other < TEAM; other++) add_to(sum, shares[other][quad]);
            store(out + blockIdx.x * width, column, width, sum);
        }
        __syncthreads();
    }
}

KERNEL embedding_bag_backward(const real* gradient, int64 bags, int64 width, const real* weights, int64 entries,
                              const int64* offsets, real* out) {
    auto [entry, column] = cell_of(width);
    if (entry >= entries) return;
    int64 bag = count_up_to(offsets, bags + 1, entry) - 1;
    Quad share = {};
    add_to(share, 0 <= bag && bag < bags ? load(gradient + bag * width, column, width) : Quad{}, weights[entry]);
    store(out + entry * width, column, width, share);
}

// ---- Layer normalisation, with one block for each row ----

#define EACH_COLUMN(j) for (int64 j = threadIdx.x; j < width; j += blockDim.x)

struct Moments {
    real mean, deviation;
    INLINE real standardise(real x) const { return (x - mean) / deviation; }
};

INLINE Moments moments_of(const real* x, int64 width, real epsilon) {
    real sum = 0, squares = 0;
    EACH_COLUMN(j) sum += x[j];
    real mean = block_sum(sum) / width;
    EACH_COLUMN(j) squares += (x[j] - mean) * (x[j] - mean);
    return {mean, sqrt(block_sum(squares) / width + epsilon)};
}

KERNEL layer_norm(const real* x, int64 width, const real* weight, const real* bias, real epsilon, real* out) {
    x += blockIdx.x * width, out += blockIdx.x * width;
    Moments moments = moments_of(x, width, epsilon);
    EACH_COLUMN(j) out[j] = moments.standardise(x[j]) * weight[j] + bias[j];
}

// `weight_terms` gets each row's term of the weight's gradient.
KERNEL layer_norm_backward(const real* gradient, const real* x, int64 width, const real* weight, real epsilon,
                           real* out, real* weight_terms) {
    int64 start = blockIdx.x * width;
    gradient += start, x += start, out += start, weight_terms += start;
    Moments moments = moments_of(x, width, epsilon);
    real level = 0, along = 0;
    EACH_COLUMN(j) level += gradient[j] * weight[j], along += gradient[j] * weight[j] * moments.standardise(x[j]);
    level = block_sum(level) / width, along = block_sum(along) / width;
    EACH_COLUMN(j) {
        real normal = moments.standardise(x[j]);
        out[j] = (gradient[j] * weight[j] - level - normal * along) / moments.deviation;
        weight_terms[j] = gradient[j] * normal;
    }
}

// Row i of the result is the sum of `slab` rows of x, from row i·slab.
KERNEL sum_slabs(const real* x, int64 rows, int64 width, int64 slab, real* out, int64 slabs) {
    auto [row, column] = cell_of(width);
    if (row >= slabs) return;
    Quad sum = sum_parts(x + row * slab * width, column, width, smaller(slab, rows - row * slab), width);
    store(out + row * width, column, width, sum);
}
