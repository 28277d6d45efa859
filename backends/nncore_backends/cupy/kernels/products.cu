// What comes before and after a matrix product: padding and rounding its operands, and cutting its result to size.
#include "random.cuh"

// Copy x, or its `chosen` rows, into a matrix padded with zeros, and put `spare` in the first padded column.
// A row of the result has `segments` segments. Digit s of `pieces`, in base 4, says which piece segment s holds.
KERNEL pack(const real* x, int64 x_rows, int64 width, const int64* chosen, int64 rows, real spare, int segments,
            int pieces, operand* out, int64 padded_rows, int64 padded_width, Fault* fault) {
    auto [row, column] = cell_of(padded_width);
    if (row >= padded_rows) return;
    Quad rest = {};
    if (row < rows) {
        int64 source = chosen ? chosen[row] : row;
        if (in_range(source, x_rows, fault)) rest = load(x + source * width, column, width);
        EACH_LANE(i) if (column + i == width) rest[i] = spare;
    }
    Four<operand> high = take_piece(rest), middle = take_piece(rest), low = take_piece(rest);
    for (int segment = 0; segment < segments; segment++, pieces /= 4) {
        operand* to = out + (row * segments + segment) * padded_width;
        if (pieces % 4 == 0) store(to, column, padded_width, high);
        if (pieces % 4 == 1) store(to, column, padded_width, middle);
        if (pieces % 4 == 2) store(to, column, padded_width, low);
    }
}

// Add up the parts and segments of a padded product. Its first padded column goes to `spare`, if that is given.
KERNEL unpack(const real* product, int64 parts, int64 padded_rows, int64 segments, int64 padded_width, real* out,
              int64 rows, int64 width, real* spare) {
    auto [row, column] = cell_of(padded_width);
    if (row >= rows) return;
    Quad total = {};
    for (int64 segment = 0; segment < segments; segment++) {
        const real* from = product + (row * segments + segment) * padded_width;
        add_to(total, sum_parts(from, column, padded_width, parts, padded_rows * segments * padded_width));
    }
    store(out + row * width, column, width, total);
    EACH_LANE(i) if (spare && column + i == width) spare[row] = total[i];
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
    auto [row, column] = cell_of(padded_width);
    if (row >= rows) return;
    Quad y = sum_parts(product + row * padded_width, column, padded_width, parts, rows * padded_width);
    if (bias) add_to(y, load(bias, column, width));
    EACH_LANE(i) y[i] = activate(y[i], activation);
    y = drop(y, row * width + column, mask);
    store(out + row * width, column, width, y);
    if (!packed) return;
    EACH_LANE(i) if (column + i >= width) y[i] = column + i == width;
    store(packed + row * padded_width, column, padded_width, take_piece(y));
}

// The gradient before the activation, from the gradient of the layer's output y, as a padded operand.
KERNEL layer_delta(const real* gradient, const real* y, int64 rows, int64 width, int activation, Mask mask,
                   operand* delta, int64 padded_width) {
    auto [row, column] = cell_of(padded_width);
    if (row >= rows) return;
    Quad slope = load(gradient + row * width, column, width), output = load(y + row * width, column, width);
    slope = drop(slope, row * width + column, mask);
    EACH_LANE(i) slope[i] = activate_backward(slope[i], output[i] / real(mask.factor), activation);
    store(delta + row * padded_width, column, padded_width, take_piece(slope));
}
