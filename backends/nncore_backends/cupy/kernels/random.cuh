// The counter-based random numbers of `nncore_spec.random`, and dropout.

INLINE word mix(word x) {
    x = (x ^ x >> 16) * 0x85EBCA6Bu;
    x = (x ^ x >> 13) * 0xC2B2AE35u;
    return x ^ x >> 16;
}

struct Sequence {
    word first, second;

    INLINE Sequence(word seed, word step, word stream)
        : first(mix(mix(mix(seed + 0x9E3779B9u) + step) + stream)),
          second(mix(mix(mix(seed + 0x7F4A7C15u) ^ step) ^ stream)) {}

    INLINE word bits(word index) const { return mix(mix(index + first) ^ second); }
    INLINE word integer(word index) const { return bits(index) >> 8; }
    INLINE float uniform(word index) const { return integer(index) * 0x1p-24f; }
};

// With a rate of 0 there need be no clock.
struct Mask { const int64* clock; int64 stream, offset; double rate, factor; };

struct Dropout {
    Sequence sequence;
    word offset, threshold;  // An element is dropped if its 24-bit number is below the threshold.
    real factor;

    INLINE Dropout(const Mask& mask)
        : sequence(mask.clock ? mask.clock[0] : 0, mask.clock ? mask.clock[1] : 0, mask.stream),
          offset(mask.offset), threshold(ceilf(float(mask.rate) * 0x1p24f)), factor(mask.factor) {}

    // Dropout on the quad whose first element has that index in its array.
    INLINE Quad operator()(Quad quad, word index) const {
        if (threshold) EACH_LANE(i) quad[i] = sequence.integer(offset + index + i) < threshold ? 0 : quad[i] * factor;
        return quad;
    }
};
