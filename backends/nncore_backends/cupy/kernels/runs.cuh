// A row gradient after its entries were sorted by row, so that the entries of one row form a run.
// `sums` holds partial sums of each run: at the run's first place, and at every multiple of `stride`.

struct Runs {
    const int64* heads;  // At the first place of a run its row, elsewhere −1.
    const int64* ends;   // The place after the run that each place is in.
    const real* sums;
    int64 stride;  // A power of two.

    // The sum of the run from `place` up to `end`.
    INLINE Quad total(int64 place, int64 end, int64 column, int64 width) const {
        int shift = __ffsll(stride) - 1;
        int64 first = place >> shift;
        return sum_terms(((end - 1) >> shift) - first + 1, [&](int64 k) {
            return load(sums + (k ? (first + k) << shift : place) * width, column, width);
        });
    }

    INLINE Quad total(int64 place, int64 column, int64 width) const {
        return total(place, ends[place], column, width);
    }
};
