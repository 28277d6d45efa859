// Embeddings, embedding bags and layer normalisation.
#include "random.cuh"

// The quad of a table's row, or zeros if there is no such row.
INLINE Quad look_up(const real* table, int64 table_rows, int64 width, int64 id, int64 column) {
    return 0 <= id && id < table_rows ? load(table + id * width, column, width) : Quad{};
}

KERNEL embed(const real* table, int64 table_rows, int64 width, const int64* ids, int64 count, Mask mask, real* out,
             Fault* fault) {
    Dropout drop(mask);
    EACH_CELL(count, width) {
        Quad found = in_range(ids[row], table_rows, fault) ? load(table + ids[row] * width, column, width) : Quad{};
        store(out + row * width, column, width, drop(found, row * width + column));
    }
}

KERNEL embed_mixed(const real* table, int64 table_rows, int64 width, const int64* ids, int64 batch, int64 words,
                   const real* mixing, int64 slots, Mask mask, real* out) {
    Dropout drop(mask);
    EACH_CELL(batch * slots, width) {
        const int64 *window = ids + row / slots * words, at = column;
        const real* weights = mixing + row % slots * words;
        Quad sum = sum_terms(words, [&](int64 j) { return look_up(table, table_rows, width, window[j], at); },
                             [&](int64 j) { return weights[j]; });
        store(out + row * width, column, width, drop(sum, row * width + column));
    }
}

KERNEL unmix(const real* gradient, int64 batch, int64 width, const real* mixing, int64 slots, int64 words, real* out) {
    EACH_CELL(batch * words, width) {
        const real *of_slots = gradient + row / words * slots * width, *weights = mixing + row % words;
        int64 at = column;
        Quad sum = sum_terms(slots, [&](int64 slot) { return load(of_slots + slot * width, at, width); },
                             [&](int64 slot) { return weights[slot * words]; });
        store(out + row * width, column, width, sum);
    }
}

// One block of GROUP × GROUP threads for each bag. It takes GROUP quads at a time, with GROUP threads for each.
KERNEL embedding_bag(const real* table, int64 table_rows, int64 width, const int64* ids, const real* weights,
                     int64 entries, const int64* offsets, real* out) {
    constexpr int GROUP = 16;
    __shared__ Quad shares[GROUP][GROUP];
    int quad = threadIdx.x % GROUP, member = threadIdx.x / GROUP;
    int64 start = smaller(larger(offsets[blockIdx.x], 0ll), entries), stop = smaller(offsets[blockIdx.x + 1], entries);
    for (int64 first = 0; first < width; first += 4 * GROUP) {
        int64 column = first + 4 * quad;
        Quad sum = {};
        for (int64 i = start + member; i < stop; i += 4 * GROUP) {
            Quad found[4];
            EACH_LANE(k) if (i + k * GROUP < stop)
                found[k] = look_up(table, table_rows, width, ids[i + k * GROUP], column);
            EACH_LANE(k) if (i + k * GROUP < stop) add_to(sum, found[k], weights[i + k * GROUP]);
        }
        shares[member][quad] = sum;
        __syncthreads();
        if (member == 0) {
            for (int other = 1; other < GROUP; other++) add_to(sum, shares[other][quad]);
            store(out + blockIdx.x * width, column, width, sum);
        }
        __syncthreads();
    }
}

KERNEL embedding_bag_backward(const real* gradient, int64 bags, int64 width, const real* weights, int64 entries,
                              const int64* offsets, real* out) {
    EACH_CELL(entries, width) {
        Quad share = {};
        add_to(share, look_up(gradient, bags, width, count_up_to(offsets, bags + 1, row) - 1, column), weights[row]);
        store(out + row * width, column, width, share);
    }
}

// ---- Layer normalisation, with one block for each row ----

struct Moments {
    real mean, deviation;
    INLINE real standardise(real x) const { return (x - mean) / deviation; }
};

INLINE Moments moments_of(const real* x, int64 width, real epsilon) {
    real sum = 0, squares = 0;
    EACH_COLUMN(j, width) sum += x[j];
    real mean = block_sum(sum) / width;
    EACH_COLUMN(j, width) squares += (x[j] - mean) * (x[j] - mean);
    return {mean, sqrt(block_sum(squares) / width + epsilon)};
}

KERNEL layer_norm(const real* x, int64 width, const real* weight, const real* bias, real epsilon, real* out) {
    x += blockIdx.x * width, out += blockIdx.x * width;
    Moments moments = moments_of(x, width, epsilon);
    EACH_COLUMN(j, width) out[j] = moments.standardise(x[j]) * weight[j] + bias[j];
}

// `weight_terms` gets each row's term of the weight's gradient.
KERNEL layer_norm_backward(const real* gradient, const real* x, int64 width, const real* weight, real epsilon,
                           real* out, real* weight_terms) {
    int64 start = blockIdx.x * width;
    gradient += start, x += start, out += start, weight_terms += start;
    Moments moments = moments_of(x, width, epsilon);
    real level = 0, along = 0;
    EACH_COLUMN(j, width) level += gradient[j] * weight[j], along += gradient[j] * weight[j] * moments.standardise(x[j]);
    level = block_sum(level) / width, along = block_sum(along) / width;
    EACH_COLUMN(j, width) {
        real normal = moments.standardise(x[j]);
        out[j] = (gradient[j] * weight[j] - level - normal * along) / moments.deviation;
        weight_terms[j] = gradient[j] * normal;
    }
}
