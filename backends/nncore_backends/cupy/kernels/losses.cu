// Softmax and the losses. One block takes one row of logits.

// How many quads of its row a thread keeps in registers. A longer row's remainder is read again on each pass.
constexpr int HELD = 8;

// The plain exp, except where the result is about to be rounded to bfloat16.
template <class T> INLINE real exp_for(T*, real x) { return exp(x); }
INLINE real exp_for(bfloat16*, float x) { return __expf(x); }

// exp(z − top) and its total, over one row and one logit from `outside` it.
// `read` loads a quad of the row, and `adjust` makes logits of it. They are apart so that the loads overlap.
template <class Read, class Adjust> struct Softmax {
    Read read;
    Adjust adjust;
    int width;
    Quad held[HELD];
    real top, total;

    INLINE Softmax(Read read, Adjust adjust, int width, real outside) : read(read), adjust(adjust), width(width) {
        real best = outside, sum = 0;
        each_held([&](int column, Quad& quad) { quad = read(column); });
        each_held([&](int column, Quad& quad) { quad = adjust(column, quad); });
        auto raise_best = [&](int, const Quad& quad) { EACH_LANE(i) best = fmax(best, quad[i]); };
        each_held(raise_best);
        each_other([&](int column) { raise_best(column, logits(column)); });
        top = reduce_block(best, real(-infinity()), [](real a, real b) { return fmax(a, b); });
        each_held([&](int, Quad& quad) { quad = powers(quad); });
        each_power([&](int, Quad quad) { EACH_LANE(i) sum += quad[i]; });
        total = block_sum(sum) + exp(outside - top);
    }

    INLINE Quad logits(int column) const { return adjust(column, read(column)); }
    INLINE real log_total() const { return top + log(total); }
    INLINE real log_probability(real logit) const { return logit - top - log(total); }

    // Call `use` with each of this thread's columns, and exp(z − top) there.
    template <class Use> INLINE void each_power(Use use) {
        each_held(use);
        each_other([&](int column) { use(column, powers(logits(column))); });
    }

  private:
    INLINE int column_of(int turn) const { return (turn * blockDim.x + threadIdx.x) * 4; }

    INLINE Quad powers(Quad quad) const {
        EACH_LANE(i) quad[i] = exp_for(static_cast<operand*>(nullptr), quad[i] - top);
        return quad;
    }

    template <class Use> INLINE void each_held(Use use) {
#pragma unroll
        for (int turn = 0; turn < HELD; turn++)
            if (column_of(turn) < width) use(column_of(turn), held[turn]);
    }

    template <class Use> INLINE void each_other(Use use) const {
#pragma unroll 1
        for (int turn = HELD; column_of(turn) < width; turn++) use(column_of(turn));
    }
};

template <class Read, class Adjust>
INLINE Softmax<Read, Adjust> softmax_of(Read read, Adjust adjust, int width, real outside = -infinity()) {
    return {read, adjust, width, outside};
}

enum Answer { LOG_SUM_EXP, LOG_PROBABILITIES, PROBABILITIES, TARGET_LOSS, TARGET_LOG_PROBABILITY, LOSS_GRADIENT };

// One answer about each row of logits + bias. Rows are `stride` apart, and arrays that it does not need are null.
KERNEL softmax_rows(const real* logits, int64 stride, int64 width, const real* bias, const int64* targets,
                    const real* gradient, int answer, real* out, Fault* fault) {
    int64 row = blockIdx.x;
    logits += row * stride;
    auto read = [=](int column) { return load(logits, column, width, -infinity()); };
    auto add_bias = [=](int column, Quad quad) {
        if (bias) add_to(quad, load(bias, column, width));
        return quad;
    };
    auto softmax = softmax_of(read, add_bias, width);
    int64 target = targets && in_range(targets[row], width, fault) ? targets[row] : 0;

    if (answer == LOG_SUM_EXP || answer == TARGET_LOSS || answer == TARGET_LOG_PROBABILITY) {
        if (threadIdx.x > 0) return;
        real own = softmax.log_probability(softmax.logits(target)[0]);
        out[row] = answer == LOG_SUM_EXP ? softmax.log_total() : answer == TARGET_LOSS ? -own : own;
        return;
    }
    softmax.each_power([&](int column, Quad quad) {
        if (answer == LOG_PROBABILITIES) quad = softmax.logits(column);
        EACH_LANE(i) {
            quad[i] = answer == LOG_PROBABILITIES ? softmax.log_probability(quad[i]) : quad[i] / softmax.total;
            if (answer == LOSS_GRADIENT) quad[i] = (quad[i] - (column + i == target)) * gradient[row];
        }
        store(out + row * width, column, width, quad);
    });
}

// ---- The output layer in training ----

// The bias of every class, or the corrected bias of every sample, padded with −∞.
KERNEL pad_bias(const real* bias, int64 classes, const int64* samples, const real* log_inclusion, int64 count,
                real* out, int64 padded_count, Fault* fault) {
    int64 j = thread_number();
    if (j >= padded_count) return;
    out[j] = -infinity();
    if (j < count && !samples) out[j] = bias[j];
    if (j < count && samples && in_range(samples[j], classes, fault))
        out[j] = bias[samples[j]] - log_inclusion[samples[j]];
}

// Where one row of the penalised loss goes, and its gradient in 1 or 3 `pieces`. `share` is its weight in the mean.
struct LossRow {
    real penalty, share, *loss;
    operand* delta;
    int pieces;

    // `own` is the target's logit, and `own_column` its place or −1.
    // Returns the gradient of a target outside the row.
    template <class Row> INLINE real write(Row& softmax, real own, int own_column) const {
        real log_z = penalty != 0 ? softmax.log_total() : 0;
        real factor = share * (1 + 2 * penalty * log_z) / softmax.total;
        softmax.each_power([&](int column, Quad quad) {
            EACH_LANE(i) quad[i] *= factor;
            if ((own_column & ~3) == column) EACH_LANE(i) if (column + i == own_column) quad[i] -= share;
            auto* to = reinterpret_cast<Four<operand>*>(delta + column);
            to[0] = take_piece(quad);
            if (pieces == 3) to[softmax.width / 4] = take_piece(quad), to[softmax.width / 2] = take_piece(quad);
        });
        if (threadIdx.x == 0) *loss = penalty * log_z * log_z - softmax.log_probability(own);
        return exp(own - softmax.top) * factor - share;
    }
};

// Padded rows are aligned.
INLINE Quad load_padded(const real* row, int column) { return *reinterpret_cast<const Quad*>(row + column); }

KERNEL softmax_loss(const real* logits, const real* bias, int width, const int64* targets, real penalty, real share,
                    real* losses, operand* delta, int pieces, int64 classes, Fault* fault) {
    int64 row = blockIdx.x, target = targets[row];
    logits += row * width;
    auto softmax = softmax_of([=](int column) { return load_padded(logits, column); },
                              [=](int column, Quad quad) { return add_to(quad, load_padded(bias, column)), quad; },
                              width);
    if (!in_range(target, classes, fault)) target = 0;
    real own = threadIdx.x == 0 ? logits[target] + bias[target] : 0;
    LossRow{penalty, share, losses + row, delta + row * pieces * width, pieces}.write(softmax, own, target);
}

// The same over `count` samples. `own` holds each target's logit, and `of_targets` gets its gradient.
KERNEL sampled_loss(const real* logits, const real* bias, int width, const int64* targets, real penalty, real share,
                    real* losses, operand* delta, int pieces, const int64* samples, int64 count, const real* own,
                    real* of_targets) {
    int64 row = blockIdx.x, target = targets[row];
    auto adjust = [=](int column, Quad quad) {
        add_to(quad, load_padded(bias, column));
        EACH_LANE(i) if (column + i < count && samples[column + i] == target) quad[i] = -infinity();
        return quad;
    };
    auto read = [=](int column) { return load_padded(logits + row * width, column); };
    auto softmax = softmax_of(read, adjust, width, own[row]);
    LossRow out{penalty, share, losses + row, delta + row * pieces * width, pieces};
    real of_target = out.write(softmax, own[row], -1);
    if (threadIdx.x == 0) of_targets[row] = of_target;
}

KERNEL target_logits(const real* hidden, int64 width, const real* weight, const real* bias, int64 classes,
                     const int64* targets, real* out, Fault* fault) {
    int64 row = blockIdx.x, target = in_range(targets[row], classes, fault) ? targets[row] : 0;
    real sum = 0;
    for (int64 j = threadIdx.x; j < width; j += blockDim.x) sum += hidden[row * width + j] * weight[target * width + j];
    sum = block_sum(sum);
    if (threadIdx.x == 0) out[row] = sum + bias[target];
}

// out[i] = base[i] + scales[i] · table[rows[i]]. Without `rows` it is table[i], and without `base` that is 0.
KERNEL add_scaled_rows(const real* base, const real* scales, const real* table, int64 table_rows, const int64* rows,
                       int64 count, int64 width, real* out, Fault* fault) {
    EACH_CELL(count, width) {
        Quad sum = base ? load(base + row * width, column, width) : Quad{};
        int64 source = rows ? rows[row] : row;
        if (in_range(source, table_rows, fault)) add_to(sum, load(table + source * width, column, width), scales[row]);
        store(out + row * width, column, width, sum);
    }
}

// The loss of each logit or, given the gradient of that loss, the logit's gradient.
KERNEL binary_loss(const real* logits, const real* targets, const real* gradient, int64 size, real* out) {
    int64 i = thread_number();
    if (i >= size) return;
    real z = logits[i], y = targets[i];
    out[i] = gradient ? gradient[i] * (1 / (1 + exp(-z)) - y) : (z < 0 ? 0 : z) - z * y + log1p(exp(-fabs(z)));
}
