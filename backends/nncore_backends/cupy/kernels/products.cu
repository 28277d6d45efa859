// What comes before and after a matrix product: padding and rounding its operands, and cutting its result to size.
#include "random.cuh"

// Copy x, or its `chosen` rows, into a matrix padded with zeros, and put `spare` in the first padded column.
// A row of the result has 1, 3 or 6 segments, which hold the pieces 0; or 0 1 2; or 0 1 2 0 1 0. If `smallest_first`,
// the six hold 2 1 0 1 0 0.
KERNEL pack(const real* x, int64 x_rows, int64 width, const int64* chosen, int64 rows, real spare, int segments,
            int smallest_first, operand* out, int64 padded_rows, int64 padded_width, Fault* fault) {
    EACH_CELL(padded_rows, padded_width) {
        Quad rest = {};
        if (row < rows) {
            int64 source = chosen ? chosen[row] : row;
            if (!chosen || in_range(source, x_rows, fault)) rest = load(x + source * width, column, width);
            if (column + 4 > width) EACH_LANE(i) if (column + i == width) rest[i] = spare;
        }
        auto* to = reinterpret_cast<Four<operand>*>(out + row * segments * padded_width + column);
        int64 gap = padded_width / 4;
        Four<operand> high = take_piece(rest);
        to[smallest_first ? 2 * gap : 0] = high;
        if (segments == 1) continue;
        Four<operand> middle = take_piece(rest);
        to[gap] = middle, to[smallest_first ? 0 : 2 * gap] = take_piece(rest);
        if (segments == 3) continue;
        to[(smallest_first ? 4 : 3) * gap] = to[5 * gap] = high, to[(smallest_first ? 3 : 4) * gap] = middle;
    }
}

// Add up the parts of a padded product, and the parts and segments of its `corrections`, if it has any.
// Its first padded column goes to `spare`, if that is given.
KERNEL unpack(const real* product, int64 parts, const real* corrections, int64 correction_parts, int64 segments,
              int64 padded_rows, int64 padded_width, real* out, int64 rows, int64 width, real* spare) {
    int64 size = padded_rows * padded_width;
    EACH_CELL(rows, padded_width) {
        Quad total = sum_parts(product + row * padded_width, column, padded_width, parts, size);
        Quad correction = {};
        for (int64 part = 0; part < correction_parts; part++) {
            const real* from = corrections + (part * size + row * padded_width) * segments;
            add_to(correction, sum_parts(from, column, padded_width, segments, padded_width));
        }
        add_to(total, correction);
        store(out + row * width, column, width, total);
        if (spare && column + 4 > width) EACH_LANE(i) if (column + i == width) spare[row] = total[i];
    }
}

enum Activation { LINEAR, SIGMOID, TANH, HARD_TANH, RELU };

INLINE real activate(real x, int activation) {
    switch (activation) {
        case SIGMOID: return 1 / (1 + exp(-x));
        case TANH: return tanh(x);
        case HARD_TANH: return x < -1 ? -1 : x > 1 ? 1 : x;
        case RELU: return x < 0 ? 0 : x;
        default: return x;
    }
}

INLINE real activate_backward(real gradient, real y, int activation) {
    switch (activation) {
        case SIGMOID: return gradient * (y * (1 - y));
        case TANH: return gradient * (1 - y * y);
        case HARD_TANH: return y * y < 1 ? gradient : 0;
        case RELU: return y > 0 ? gradient : 0;
        default: return gradient;
    }
}

// out = dropout(g(the sum of a product's parts + bias)). `packed`, if given, gets it as `pack` would with a spare 1.
KERNEL finish_layer(const real* product, int64 parts, int64 padded_width, const real* bias, int activation, Mask mask,
                    real* out, int64 rows, int64 width, operand* packed) {
    Dropout drop(mask);
    EACH_CELL(rows, padded_width) {
        Quad shift = load(bias, column, bias ? width : 0);
        Quad y = sum_parts(product + row * padded_width, column, padded_width, parts, rows * padded_width);
        add_to(y, shift);
        if (activation != LINEAR) EACH_LANE(i) y[i] = activate(y[i], activation);
        y = drop(y, row * width + column);
        store(out + row * width, column, width, y);
        if (!packed) continue;
        EACH_LANE(i) if (column + i >= width) y[i] = column + i == width;
        store(packed + row * padded_width, column, padded_width, take_piece(y));
    }
}

// The gradient before the activation, from the gradient of the layer's output y, as a padded operand.
KERNEL layer_delta(const real* gradient, const real* y, int64 rows, int64 width, int activation, Mask mask,
                   operand* delta, int64 padded_width) {
    Dropout drop(mask);
    EACH_CELL(rows, padded_width) {
        Quad upstream = load(gradient + row * width, column, width), output = load(y + row * width, column, width);
        upstream = drop(upstream, row * width + column);
        EACH_LANE(i) upstream[i] = activate_backward(upstream[i], output[i] / drop.factor, activation);
        store(delta + row * padded_width, column, padded_width, take_piece(upstream));
    }
}

KERNEL dropout(const real* x, int64 size, Mask mask, real* out) {
    Dropout drop(mask);
    EACH_CELL(1, size) store(out, column, size, drop(load(x, column, size), column));
}
