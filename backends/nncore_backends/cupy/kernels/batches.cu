// Random numbers, and putting a training batch together.
#include "random.cuh"

KERNEL tick(int64* clock, int64* now) {
    if (thread_number() == 0) now[0] = clock[0], now[1] = clock[1]++;
}

KERNEL uniform(const int64* clock, int64 stream, int64 offset, int64 size, float* out) {
    int64 i = thread_number();
    if (i < size) out[i] = Sequence(clock[0], clock[1], stream).uniform(offset + i);
}

KERNEL shuffled_batch(const int64* clock, int64 stream, int64 count, int64 side, int64 size, int64* out) {
    constexpr int ROUNDS = 6;
    int64 i = thread_number();
    if (i >= size) return;
    int64 visit = clock[1] * size + i, epoch = visit / count, place = visit % count;
    if (place < 0) place += count, epoch--;
    Sequence sequence(clock[0], epoch, stream);
    int64 left = place / side, right = place % side;
    do {
        for (int turn = 0; turn < ROUNDS; turn++) {
            int64 shifted = left + (sequence.bits(right * ROUNDS + turn) * side >> 32);
            left = right, right = shifted < side ? shifted : shifted - side;
        }
    } while (left * side + right >= count);
    out[i] = left * side + right;
}

KERNEL windows(const int64* tokens, int64 length, const int64* positions, int64 batch, int64 width, int64 boundary,
               int64 pad, int64* out, Fault* fault) {
    int64 at = thread_number(), row = at / width;
    if (row >= batch) return;
    int64 position = positions[row], place = position - width + at % width;
    bool visible = in_range(position, length, fault) && place >= 0;
    if (visible)
        for (int64 later = place; later < position; later++) visible &= tokens[later] != boundary;
    out[at] = visible ? tokens[place] : pad;
}

KERNEL systematic_sample(const int64* cumulative, int64 items, const int64* clock, int64 stream, int64 size,
                         int64* out) {
    int64 j = thread_number();
    if (j >= size) return;
    int64 point = (j << 24) + Sequence(clock[0], clock[1], stream).integer(0);
    out[j] = count_up_to(cumulative, items - 1, point);
}
