// A stable sort of each row. Every element finds its own place by counting the ones that go before it.

constexpr int TILE = 256;
constexpr int64 LAST = 0x7FFFFFFFFFFFFFFFll;

// An integer that sorts as the value does, with NaN last in either direction.
INLINE int64 key_of(int64 value, bool) { return value; }

INLINE int64 key_of(double value, bool descending) {
    if (value != value) return LAST;
    int64 size = __double_as_longlong(value) & LAST;
    return (value < 0) != descending ? -size : size;
}

INLINE int64 key_of(float value, bool descending) { return key_of(double(value), descending); }

// One block sorts one tile. `order` says where in its row each key came from.
KERNEL sort_tiles(const real* x, int64 length, int descending, int64* keys, int64* order) {
    __shared__ int64 tile[TILE];
    int64 tiles = (length + TILE - 1) / TILE, first = blockIdx.x % tiles * TILE;
    int64 start = blockIdx.x / tiles * length + first;
    int count = smaller(length - first, int64(TILE)), own = threadIdx.x;
    if (own < count) tile[own] = key_of(x[start + own], descending);
    __syncthreads();
    if (own >= count) return;
    int64 key = tile[own];
    int place = 0;
    for (int other = 0; other < count; other++) place += other < own ? tile[other] <= key : tile[other] < key;
    keys[start + place] = key, order[start + place] = first + own;
}

// Merge every `ways` neighbouring stretches, each sorted and `stretch` long, into one.
KERNEL merge_stretches(const int64* keys, const int64* order, int64 size, int64 length, int64 stretch, int64 ways,
                       int64* merged_keys, int64* merged_order) {
    int64 at = thread_number();
    if (at >= size) return;
    int64 column = at % length, row_start = at - column, key = keys[at];
    int64 own = column - column % stretch, first = column - column % (stretch * ways);
    int64 place = row_start + first + column - own;
    for (int64 other = first; other < smaller(first + stretch * ways, length); other += stretch) {
        const int64* sorted = keys + row_start + other;
        int64 count = smaller(stretch, length - other);
        // Equal keys go first only if they come from an earlier stretch.
        if (other < own) place += count_up_to(sorted, count, key);
        if (other > own && sorted[0] < key) place += count_up_to(sorted, count, key - 1);
    }
    merged_keys[place] = key, merged_order[place] = order[at];
}

// The k largest of each row, one after another. Each thread of its block offers the best that it has left.
KERNEL select_largest(const real* x, int64 width, int64 k, real* values, int64* indices) {
    x += blockIdx.x * width;
    auto least = [](int64 a, int64 b) { return smaller(a, b); };
    int64 key = -LAST, column = -1, taken = -1;
    for (int64 place = blockIdx.x * k; place < (blockIdx.x + 1) * k; place++) {
        if (column == taken) {
            int64 taken_key = key;
            key = column = LAST;
#pragma unroll 4
            EACH_COLUMN(j, width) {
                int64 other = key_of(x[j], true);
                bool is_left = other > taken_key || (other == taken_key && j > taken);
                if (is_left && (other < key || column == LAST)) key = other, column = j;
            }
        }
        int64 best = reduce_block(key, LAST, least);
        taken = reduce_block(key == best ? column : LAST, LAST, least);
        if (column == taken) values[place] = x[taken], indices[place] = taken;
    }
}
