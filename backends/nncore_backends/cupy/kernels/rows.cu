// Adding up the repeated rows of a row gradient, in a fixed order and without atomics.
#include "runs.cuh"

KERNEL find_runs(const int64* sorted_rows, int64 entries, int64 table_rows, int64* heads, int64* ends, Fault* fault) {
    int64 place = thread_number();
    if (place >= entries) return;
    int64 row = sorted_rows[place];
    bool starts_run = place == 0 || sorted_rows[place - 1] != row;
    heads[place] = starts_run && in_range(row, table_rows, fault) ? row : -1;
    ends[place] = count_up_to(sorted_rows, entries, row);
}

// For each row of the table, the first place of its run, or −1.
KERNEL locate_rows(const int64* sorted_rows, int64 entries, int64 table_rows, int64* places) {
    int64 row = thread_number();
    if (row >= table_rows) return;
    int64 place = count_up_to(sorted_rows, entries, row - 1);
    places[row] = place < entries && sorted_rows[place] == row ? place : -1;
}

// Where the partial sum that starts at `place` ends, if sums are to be `stride` apart. It is 0 if none starts there.
INLINE int64 end_of_sum(const Runs& runs, int64 place, int64 stride) {
    int64 end = smaller(runs.ends[place], (place | (stride - 1)) + 1);
    return runs.heads[place] >= 0 || (place & (stride - 1)) == 0 ? end : 0;
}

// For each place, the bag of the entry that was sorted there, or −1 for padding, and the entry's weight.
KERNEL locate_bags(const int64* order, const real* weights, int64 entries, const int64* offsets, int64 bags,
                   int64* sources, real* sorted_weights) {
    int64 place = thread_number();
    if (place >= entries) return;
    int64 bag = count_up_to(offsets, bags + 1, order[place]) - 1;
    sources[place] = bag < bags ? bag : -1, sorted_weights[place] = weights[order[place]];
}

// Make the first partial sums of `runs`, whose own `sums` is the same array. The entry at each place is its source's
// row of `values`, or zeros for −1, times its weight if there are `weights`.
KERNEL sum_entries(Runs runs, const real* values, const int64* sources, const real* weights, int64 entries, int64 width,
                   real* sums) {
    EACH_CELL(entries, width) {
        int64 end = end_of_sum(runs, row, runs.stride), first = row, at = column;
        if (!end) continue;
        Quad sum = sum_terms(end - first, [&](int64 k) {
            int64 source = sources[first + k];
            Quad term = load(values + source * width, at, source < 0 ? 0 : width);
            if (weights) EACH_LANE(i) term[i] *= weights[first + k];
            return term;
        });
        store(sums + row * width, column, width, sum);
    }
}

// Join the partial sums in place, so that they are `stride` apart.
KERNEL join_sums(Runs runs, int64 stride, int64 entries, int64 width, real* sums) {
    EACH_CELL(entries, width) {
        int64 end = end_of_sum(runs, row, stride);
        if (end > (row | (runs.stride - 1)) + 1)
            store(sums + row * width, column, width, runs.total(row, end, column, width));
    }
}

KERNEL add_runs(Runs runs, int64 entries, int64 width, real* table) {
    EACH_CELL(entries, width) {
        if (runs.heads[row] < 0) continue;
        real* target = table + runs.heads[row] * width;
        Quad sum = load(target, column, width);
        add_to(sum, runs.total(row, column, width));
        store(target, column, width, sum);
    }
}
