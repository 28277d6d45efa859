// Moving and combining arrays of any dtype.

KERNEL fill(real* out, int64 size, real value) {
    EACH_CELL(1, size) store(out, column, size, Quad{{value, value, value, value}});
}

KERNEL arange(real* out, int64 size) {
    if (thread_number() < size) out[thread_number()] = thread_number();
}

// Copy `width` elements of each row, between matrices whose rows may be longer.
KERNEL copy_rows(const real* source, int64 source_stride, real* out, int64 out_stride, int64 rows, int64 width) {
    EACH_CELL(rows, width)
        store(out + row * out_stride, column, width, load(source + row * source_stride, column, width));
}

KERNEL gather_rows(const real* table, int64 table_rows, int64 width, const int64* indices, int64 count, real* out,
                   Fault* fault) {
    EACH_CELL(count, larger(width, 1ll)) {  // Indices are checked even if the rows are empty.
        int64 index = indices[row];
        Quad found = in_range(index, table_rows, fault) ? load(table + index * width, column, width) : Quad{};
        store(out + row * width, column, width, found);
    }
}

// out[i, j] = x[i, columns[i, j]], for j < count.
KERNEL pick_columns(const real* x, int64 rows, int64 width, const int64* columns, int64 count, real* out,
                    Fault* fault) {
    int64 at = thread_number(), row = at / count;
    if (row >= rows) return;
    out[at] = in_range(columns[at], width, fault) ? x[row * width + columns[at]] : 0;
}

KERNEL check_indices(const int64* indices, int64 count, int64 limit, Fault* fault) {
    if (thread_number() < count) in_range(indices[thread_number()], limit, fault);
}

// One block for each row. Each thread takes one stretch, and starts from the sums of the stretches before it.
KERNEL running_sums(const real* x, int64 width, real* out) {
    __shared__ real of_thread[1024];
    x += blockIdx.x * width, out += blockIdx.x * width;
    int64 stretch = (width + blockDim.x - 1) / blockDim.x;
    int64 start = threadIdx.x * stretch, stop = smaller(start + stretch, width);
    real sum = 0;
    for (int64 i = start; i < stop; i++) sum += x[i];
    of_thread[threadIdx.x] = sum;
    __syncthreads();
    sum = 0;
    for (word earlier = 0; earlier < threadIdx.x; earlier++) sum += of_thread[earlier];
    for (int64 i = start; i < stop; i++) out[i] = sum += x[i];
}

// lengths[j + 1] is the length of chosen bag j, and starts[j] its first entry. A bad bag is empty.
KERNEL measure_bags(const int64* offsets, int64 bags, int64 entries, const int64* chosen, int64 count, int64* starts,
                    int64* lengths, Fault* fault) {
    int64 j = thread_number();
    if (j == 0) lengths[0] = 0;
    if (j >= count) return;
    int64 bag = chosen[j];
    bool good = in_range(bag, bags, fault) && in_range(offsets[bag], entries + 1, fault) &&
                in_range(offsets[bag + 1], entries + 1, fault);
    starts[j] = good ? offsets[bag] : 0;
    lengths[j + 1] = good ? larger(offsets[bag + 1] - offsets[bag], 0ll) : 0;
}

// `edges` are the running sums of those lengths.
KERNEL copy_bags(const int64* ids, const real* weights, const int64* starts, const int64* edges, const real* scales,
                 int64 count, int64 capacity, int64* out_ids, real* out_weights, int64* out_offsets) {
    int64 i = thread_number();
    if (i <= count) out_offsets[i] = smaller(edges[i], capacity);
    if (i >= capacity) return;
    int64 j = count_up_to(edges + 1, count, i), entry = j < count ? starts[j] + i - edges[j] : 0;
    out_ids[i] = j < count ? ids[entry] : 0;
    out_weights[i] = j < count ? weights[entry] * scales[j] : 0;
}
