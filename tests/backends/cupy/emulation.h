// Enough of CUDA to compile the kernels' own source for the CPU. emulation.cpp runs them.

#include <math.h>

#include <cstring>
#include <utility>

#define __global__
#define __device__
#define __forceinline__ inline
#define __launch_bounds__(threads)
#define __shared__ static
#define __expf expf
#define UNWATCHED __attribute__((no_sanitize("thread")))

struct Index { unsigned x; };
extern "C" {
extern const Index threadIdx, blockIdx, blockDim, gridDim;
extern __attribute__((visibility("hidden"))) char __bss_start[], _end[];
void __syncthreads();
void emulation_shuffle(void* value, size_t size, int gap);
const char* emulation_launch(void (*thread)(const char**), const char** values, const void* launch, char* shared,
                             char* shared_end);
}

template <class T> T __shfl_xor_sync(unsigned, T value, int gap) {  // The whole block must take part.
    return emulation_shuffle(&value, sizeof value, gap), value;
}

template <class T> UNWATCHED T atomicExch(T* address, T value) {
    T old = *address;
    return *address = value, old;
}

inline int __ffsll(long long bits) { return __builtin_ffsll(bits); }
inline float __uint_as_float(unsigned bits) { return __builtin_bit_cast(float, bits); }
inline unsigned __float_as_uint(float value) { return __builtin_bit_cast(unsigned, value); }
inline long long __double_as_longlong(double value) { return __builtin_bit_cast(long long, value); }

template <class T> UNWATCHED T argument(const char** values, size_t i) {
    T value;
    return memcpy(&value, values[i], sizeof value), value;
}

template <auto kernel, class... Types, size_t... I>
UNWATCHED const char* launch_with(const char** values, const size_t* sizes, const void* launch,
                                  std::index_sequence<I...>) {
    if (((sizes[I] != sizeof(Types)) || ...)) return "an argument has the wrong size";
    auto thread = [](const char** values) { kernel(argument<Types>(values, I)...); };
    return emulation_launch(thread, values, launch, __bss_start, _end);  // The only statics are shared memory.
}

template <auto kernel, class... Types, class... Rest> const char* launch_of(void (*)(Types...), Rest... rest) {
    return launch_with<kernel, Types...>(rest..., std::index_sequence_for<Types...>());
}

// The kernel's entry point. It returns the first fault, or null.
#define EXPORT(name)                                                                                                 \
    extern "C" __attribute__((visibility("default"))) const char* launch_##name(const char** values,                 \
                                                                                const size_t* sizes, void* launch) { \
        return launch_of<name>(name, values, sizes, launch);                                                         \
    }
