// Enough of CUDA to run the kernels' own source on the CPU.
//
// Blocks run one after another. The threads of a block are coroutines that take turns from barrier to
// barrier, so this checks indexing and arithmetic, and finds no races.

#include <math.h>
#include <ucontext.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <functional>
#include <utility>

#define __global__
#define __device__
#define __forceinline__ inline
#define __launch_bounds__(threads)
#define __shared__ static
#define __expf expf

static struct { unsigned x; } threadIdx, blockIdx, blockDim, gridDim;

namespace {
namespace emulation {

constexpr unsigned MOST_THREADS = 1024, STACK_BYTES = 1 << 16;

struct Thread {
    ucontext_t context;
    unsigned shuffles;
    bool finished;
    alignas(16) char stack[STACK_BYTES];
} threads[MOST_THREADS];

ucontext_t scheduler;
std::function<void()> kernel;
bool may_wait;

void require(bool holds, const char* message) {
    if (!holds) fprintf(stderr, "%s\n", message), abort();
}

void start(unsigned number) {
    Thread& thread = threads[number];
    getcontext(&thread.context);
    thread.context.uc_stack = {thread.stack, 0, STACK_BYTES};
    thread.context.uc_link = &scheduler;
    thread.shuffles = 0, thread.finished = false;
    makecontext(&thread.context, [] { kernel(), threads[threadIdx.x].finished = true; }, 0);
}

// Run a thread to its next barrier, and say whether it reached its end instead.
bool resume(unsigned number) {
    threadIdx.x = number;
    swapcontext(&scheduler, &threads[number].context);
    return threads[number].finished;
}

void run_block() {
    may_wait = true;
    start(0);
    if (resume(0)) {  // No barriers: the other threads can be plain calls, which is far quicker.
        may_wait = false;
        for (threadIdx.x = 1; threadIdx.x < blockDim.x; threadIdx.x++) kernel();
        return;
    }
    for (unsigned number = 1; number < blockDim.x; number++) {
        start(number);
        require(!resume(number), "a thread ended while others wait at a barrier");
    }
    for (unsigned finished = 0; !finished;) {
        for (unsigned number = 0; number < blockDim.x; number++) finished += resume(number);
        require(finished == 0 || finished == blockDim.x, "a thread ended while others wait at a barrier");
    }
}

template <class To, class From> To bit_cast(const From& from) {
    To to;
    memcpy(&to, &from, sizeof to);
    return to;
}

template <class T> T argument(const char* bytes, size_t size) {
    require(size == sizeof(T), "an argument has the wrong size");
    T value;
    memcpy(&value, bytes, size);
    return value;
}

template <class... Types, size_t... I>
void prepare(void (*function)(Types...), const char** values, const size_t* sizes, std::index_sequence<I...>) {
    kernel = std::bind(function, argument<Types>(values[I], sizes[I])...);
}

template <class... Types>
void launch(void (*function)(Types...), unsigned blocks, unsigned size, const char** values, const size_t* sizes) {
    require(size % 32 == 0 && 0 < size && size <= MOST_THREADS, "a block is not 1 to 32 whole warps");
    prepare(function, values, sizes, std::index_sequence_for<Types...>());
    gridDim.x = blocks, blockDim.x = size;
    for (blockIdx.x = 0; blockIdx.x < blocks; blockIdx.x++) run_block();
}

}  // namespace emulation

void __syncthreads() {
    emulation::require(emulation::may_wait, "a thread waits at a barrier that thread 0 did not reach");
    swapcontext(&emulation::threads[threadIdx.x].context, &emulation::scheduler);
}

// The whole block must take part. Two buffers alternate, so that one barrier is enough.
template <class T> T __shfl_xor_sync(unsigned, T value, int gap) {
    static T offered[2][emulation::MOST_THREADS];
    T* buffer = offered[emulation::threads[threadIdx.x].shuffles++ % 2];
    buffer[threadIdx.x] = value;
    __syncthreads();
    return buffer[threadIdx.x ^ gap];
}

template <class T> T atomicExch(T* address, T value) { return std::exchange(*address, value); }
int __ffsll(long long bits) { return __builtin_ffsll(bits); }
float __uint_as_float(unsigned bits) { return emulation::bit_cast<float>(bits); }
unsigned __float_as_uint(float value) { return emulation::bit_cast<unsigned>(value); }
long long __double_as_longlong(double value) { return emulation::bit_cast<long long>(value); }

}  // namespace

#define EXPORT(name)                                                                                          \
    extern "C" __attribute__((visibility("default"))) void launch_##name(unsigned blocks, unsigned threads,   \
                                                                  const char** values, const size_t* sizes) { \
        emulation::launch(name, blocks, threads, values, sizes);                                              \
    }
