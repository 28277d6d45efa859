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

// Without a clock there is no dropout.
struct Mask { const int64* clock; int64 stream, offset; double rate, factor; };

// Dropout on the quad whose first element has that index in its array.
INLINE Quad drop(Quad quad, int64 index, const Mask& mask) {
    if (!mask.clock) return quad;
    Sequence sequence(mask.clock[0], mask.clock[1], mask.stream);
    float rate = mask.rate;
    real factor = mask.factor;
    EACH_LANE(i) quad[i] = sequence.uniform(mask.offset + index + i) < rate ? 0 : quad[i] * factor;
    return quad;
}
