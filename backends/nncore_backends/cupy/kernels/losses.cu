// Softmax and the losses. One block takes one row of logits.

// How many quads of its row a thread keeps in registers. A longer row's remainder is read again on each pass.
constexpr int HELD = 5;

// exp(z − top) and its total, over a row that `read` returns quad by quad, and over one logit from `outside` it.
template <class Read> struct Softmax {
    Read read;
    int64 width;
    Quad held[HELD];
    real top, total;

    INLINE int64 column_of(int64 turn) const { return (turn * blockDim.x + threadIdx.x) * 4; }

    INLINE Quad powers(Quad logits) const {
        EACH_LANE(i) logits[i] = exp(logits[i] - top);
        return logits;
    }

    INLINE Softmax(Read read, int64 width, real outside = -infinity()) : read(read), width(width) {
        real best = outside, sum = 0;
#pragma unroll
        for (int turn = 0; turn < HELD; turn++)
            if (column_of(turn) < width) held[turn] = read(column_of(turn));
        visit([](Quad logits) { return logits; }, [&](int64, Quad logits) { EACH_LANE(i) best = fmax(best, logits[i]); });
        top = reduce_block(best, real(-infinity()), [](real a, real b) { return fmax(a, b); });
#pragma unroll
        for (int turn = 0; turn < HELD; turn++)
            if (column_of(turn) < width) held[turn] = powers(held[turn]);
        each_power([&](int64, Quad power) { EACH_LANE(i) sum += power[i]; });
        total = block_sum(sum) + exp(outside - top);
    }

    // Call `use` with each of this thread's columns and quads. `prepare` makes a quad like those that are held.
    template <class Prepare, class Use> INLINE void visit(Prepare prepare, Use use) const {
#pragma unroll
        for (int turn = 0; turn < HELD; turn++)
            if (column_of(turn) < width) use(column_of(turn), held[turn]);
        for (int64 turn = HELD; column_of(turn) < width; turn++) use(column_of(turn), prepare(read(column_of(turn))));
    }

    template <class Use> INLINE void each_power(Use use) const {
        visit([&](Quad logits) { return powers(logits); }, use);
    }

    INLINE real log_total() const { return top + log(total); }
    INLINE real log_probability(real logit) const { return logit - top - log(total); }
};

template <class Read> INLINE Softmax<Read> softmax_of(Read read, int64 width, real outside = -infinity()) {
    return Softmax<Read>(read, width, outside);
}

enum Answer { LOG_SUM_EXP, LOG_PROBABILITIES, PROBABILITIES, TARGET_LOSS, TARGET_LOG_PROBABILITY, LOSS_GRADIENT };

// One answer about each row of logits + bias. Rows are `stride` apart, and arrays that it does not need are null.
KERNEL softmax_rows(const real* logits, int64 stride, int64 width, const real* bias, const int64* targets,
                    const real* gradient, int answer, real* out, Fault* fault) {
    int64 row = blockIdx.x;
    logits += row * stride;
    auto read = [=](int64 column) {
        Quad quad = load(logits, column, width, -infinity());
        if (bias) add_to(quad, load(bias, column, width));
        return quad;
    };
    auto softmax = softmax_of(read, width);
    int64 target = targets && in_range(targets[row], width, fault) ? targets[row] : 0;

    if (answer == LOG_SUM_EXP || answer == TARGET_LOSS || answer == TARGET_LOG_PROBABILITY) {
        if (threadIdx.x > 0) return;
        real own = softmax.log_probability(read(target)[0]);
        out[row] = answer == LOG_SUM_EXP ? softmax.log_total() : answer == TARGET_LOSS ? -own : own;
        return;
    }
    softmax.each_power([&](int64 column, Quad quad) {
        if (answer == LOG_PROBABILITIES) quad = read(column);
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
    if (j < count && samples && in_range(samples[j], classes, fault)) out[j] = bias[samples[j]] - log_inclusion[samples[j]];
}

// What the two losses share: row `row` of the penalised loss, and of its gradient as `planes` pieces.
// The target is at `column` of the row, or outside it. Returns the gradient of an outside target's logit.
template <class Read>
INLINE real write_loss(Read read, int64 width, real own, int64 own_column, real penalty, real share, real* loss,
                       operand* delta, int planes, int64 plane_size) {
    auto softmax = softmax_of(read, width, own_column < 0 ? own : -infinity());
    real log_z = penalty != 0 ? softmax.log_total() : 0;
    real factor = share * (1 + 2 * penalty * log_z) / softmax.total;
    if (threadIdx.x == 0) *loss = penalty * log_z * log_z - softmax.log_probability(own);
    softmax.each_power([&](int64 column, Quad quad) {
        int lane = own_column >> 2 == column >> 2 ? own_column & 3 : -1;
        EACH_LANE(i) quad[i] = quad[i] * factor - (i == lane ? share : 0);
        for (int plane = 0; plane < planes; plane++)
            *reinterpret_cast<Four<operand>*>(delta + plane * plane_size + column) = take_piece(quad);
    });
    return exp(own - softmax.top) * factor - share;
}

// Four logits with their bias. Both rows are padded, so they are aligned.
INLINE Quad biased(const real* logits, const real* bias, int64 column) {
    Quad quad = *reinterpret_cast<const Quad*>(logits + column);
    add_to(quad, *reinterpret_cast<const Quad*>(bias + column));
    return quad;
}

// `share` is each row's weight in the mean.
KERNEL softmax_loss(const real* logits, const real* bias, int64 width, const int64* targets, real penalty, real share,
                    real* losses, operand* delta, int planes, int64 plane_size, int64 classes, Fault* fault) {
    int64 row = blockIdx.x, target = in_range(targets[row], classes, fault) ? targets[row] : 0;
    logits += row * width;
    write_loss([=](int64 column) { return biased(logits, bias, column); }, width, logits[target] + bias[target],
               target, penalty, share, losses + row, delta + row * width, planes, plane_size);
}

// The same over `count` samples. `own` holds each target's logit, and gets its gradient.
KERNEL sampled_loss(const real* logits, const real* bias, int64 width, const int64* targets, real penalty, real share,
                    real* losses, operand* delta, int planes, int64 plane_size, const int64* samples, int64 count,
                    real* own) {
    int64 row = blockIdx.x, target = targets[row];
    auto read = [=](int64 column) {
        Quad quad = biased(logits + row * width, bias, column);
        EACH_LANE(i) if (column + i < count && samples[column + i] == target) quad[i] = -infinity();
        return quad;
    };
    real logit = own[row];
    __syncthreads();
    real slope = write_loss(read, width, logit, -1, penalty, share, losses + row, delta + row * width, planes, plane_size);
    if (threadIdx.x == 0) own[row] = slope;
}

KERNEL target_logits(const real* hidden, int64 width, const real* weight, const real* bias, int64 classes,
                     const int64* targets, real* out, Fault* fault) {
    int64 row = blockIdx.x, target = in_range(targets[row], classes, fault) ? targets[row] : 0;
    real sum = 0;
    for (int64 j = threadIdx.x; j < width; j += blockDim.x) sum += hidden[row * width + j] * weight[target * width + j];
    sum = block_sum(sum);
    if (threadIdx.x == 0) out[row] = sum + bias[target];
}

// out[i] = base[i] + slopes[i] · table[rows[i]]. Without `rows` it is table[i], and without `base` that is 0.
KERNEL add_scaled_rows(const real* base, const real* slopes, const real* table, int64 table_rows, const int64* rows,
                       int64 count, int64 width, real* out, Fault* fault) {
    auto [row, column] = cell_of(width);
    if (row >= count) return;
    Quad sum = base ? load(base + row * width, column, width) : Quad{};
    int64 source = rows ? rows[row] : row;
    if (in_range(source, table_rows, fault)) add_to(sum, load(table + source * width, column, width), slopes[row]);
    store(out + row * width, column, width, sum);
}

// One block.
KERNEL mean(const real* x, int64 size, real* out) {
    real sum = 0;
    for (int64 i = threadIdx.x; i < size; i += blockDim.x) sum += x[i];
    sum = block_sum(sum);
    if (threadIdx.x == 0) *out = sum / size;
}

// The loss of each logit or, given the gradient of that loss, the logit's gradient.
KERNEL binary_loss(const real* logits, const real* targets, const real* gradient, int64 size, real* out) {
    int64 i = thread_number();
    if (i >= size) return;
    real z = logits[i], y = targets[i];
    out[i] = gradient ? gradient[i] * (1 / (1 + exp(-z)) - y) : (z < 0 ? 0 : z) - z * y + log1p(exp(-fabs(z)));
}
