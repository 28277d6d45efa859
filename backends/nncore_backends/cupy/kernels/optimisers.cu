// Gradient clipping, and optimiser steps over many tensors in one launch.
#include "runs.cuh"

// A gradient, as a matrix of `rows` by `width`. It is dense, or the runs of a row gradient with one row for each place.
// With `places`, its rows are the table's instead: those that have a run or, without runs, the zeros of the others.
struct Gradient {
    const real* dense;
    Runs runs;
    const int64* places;
    int64 rows, width;

    // The row of the parameter that a row of the gradient belongs to, or −1.
    INLINE int64 parameter_row(int64 row) const {
        if (row >= rows) return -1;
        if (places) return (places[row] >= 0) == (runs.sums != nullptr) ? row : -1;
        return dense ? row : runs.heads[row];
    }

    INLINE Quad at(int64 row, int64 column) const {
        if (dense) return load(dense + row * width, column, width);
        return runs.sums ? runs.total(places ? places[row] : row, column, width) : Quad{};
    }
};

// Each block leaves the sum of its share of the squares.
KERNEL sum_squares(Gradient gradient, double* sums) {
    real sum = 0;
    EACH_CELL(gradient.rows, gradient.width) {
        if (gradient.parameter_row(row) < 0) continue;
        Quad quad = gradient.at(row, column);
        EACH_LANE(i) sum += quad[i] * quad[i];
    }
    double total = block_sum(double(sum));
    if (threadIdx.x == 0) sums[blockIdx.x] = total;
}

// One block.
KERNEL clip_scale(const double* sums, int64 count, double max_norm, double* out) {
    double sum = 0;
    for (int64 i = threadIdx.x; i < count; i += blockDim.x) sum += sums[i];
    double scale = max_norm / sqrt(block_sum(sum));
    if (threadIdx.x == 0) *out = scale > 1 ? 1 : scale;
}

// What all elements of one step share: the learning rate, 1 / (1 − β₁ᵗ) and 1 / (1 − β₂ᵗ).
KERNEL step_factors(const int64* steps, const double* rates, int64 length, double first_beta, double second_beta,
                    real* factors, Fault* fault) {
    if (thread_number() > 0) return;
    int64 step = smaller(*steps, length - 1);
    factors[0] = in_range(step, length, fault) ? rates[step] : 0;
    factors[1] = 1 / (1 - exp((*steps + 1) * log(first_beta)));
    factors[2] = 1 / (1 - exp((*steps + 1) * log(second_beta)));
}

struct Update {
    real *weights, *mean, *variance;  // SGD keeps its velocity in `mean`, and has no variance.
    Gradient gradient;
    double weight_decay;
    real* padded;  // The weights as a product's operand, in one of two dtypes, if that is to be kept up to date.
    bfloat16* rounded;
    int64 padded_width;
    int64 end_block;  // The blocks before this one, and after the previous update's, are this update's.
};
struct Updates { Update each[16]; };

// AdamW, or SGD with momentum `first_beta`. `first_rest` and `second_rest` are 1 − β.
KERNEL optimiser_step(IN_PLACE Updates updates, const real* factors, const double* scale,
                      real first_beta, real first_rest, real second_beta, real second_rest, real epsilon) {
    int which = 0;
    while (blockIdx.x >= updates.each[which].end_block) which++;
    const Update& update = updates.each[which];
    int64 first_block = which ? updates.each[which - 1].end_block : 0, width = update.gradient.width;
    auto [row, column] = cell_of(width, thread_number() - first_block * blockDim.x);
    int64 own_row = update.gradient.parameter_row(row), start = own_row * width;
    if (own_row < 0) return;

    Quad w = load(update.weights + start, column, width), m = load(update.mean + start, column, width);
    Quad v = update.variance ? load(update.variance + start, column, width) : Quad{};
    Quad g = update.gradient.at(row, column);
    real rate = factors[0], decay = update.weight_decay, clip = scale ? real(*scale) : 1;
    EACH_LANE(i) {
        g[i] *= clip;
        if (update.variance) {
            m[i] = first_beta * m[i] + first_rest * g[i];
            v[i] = second_beta * v[i] + second_rest * (g[i] * g[i]);
            w[i] -= rate * (m[i] * factors[1] / (sqrt(v[i] * factors[2]) + epsilon) + decay * w[i]);
        } else {
            m[i] = first_beta * m[i] + (g[i] + decay * w[i]);
            w[i] -= rate * m[i];
        }
    }
    store(update.weights + start, column, width, w);
    store(update.mean + start, column, width, m);
    if (update.variance) store(update.variance + start, column, width, v);
    if (update.padded) store(update.padded + own_row * update.padded_width, column, width, w);
    if (update.rounded) store(update.rounded + own_row * update.padded_width, column, width, take_piece<bfloat16>(w));
}
