// Runs kernels on the CPU, and watches every access that they make to memory.
//
// Blocks run one after another. The threads of a block are coroutines that take turns from one barrier or shuffle to
// the next. Kernels are compiled with -fsanitize=thread,alignment, and this file stands in for the sanitizers'
// libraries. So a race is found from the accesses alone, whichever way it would have come out.

#include <setjmp.h>
#include <ucontext.h>

#include <cstring>
#include <vector>

struct Index { unsigned x; } threadIdx, blockIdx, blockDim, gridDim;

struct Span { char *start, *end; size_t element; bool is_written; };
struct Launch { unsigned blocks, threads, count; const Span* arrays; };  // Written arrays come first.

namespace {

constexpr unsigned MOST_THREADS = 1024, SEVERAL = MOST_THREADS;
enum Stop { END, BARRIER, SHUFFLE };

struct Thread {
    jmp_buf beginning, pause;
    Stop stop;
    char offered[8], received[8];
    int gap;
    alignas(16) char stack[1 << 15];
} threads[MOST_THREADS];

jmp_buf scheduler, launcher;
void (*kernel)(const char**);
const char **arguments, *fault;

void require(bool holds, const char* otherwise) {
    if (!holds) fault = otherwise, _longjmp(launcher, 1);
}

// ---- Memory ----

// A new phase begins with each block and after each barrier. A shuffle orders no accesses.
unsigned phase, first_phase_of_block;

struct Access {
    unsigned phase, thread;
    bool is_concurrent() const {
        return phase && (phase < first_phase_of_block || (phase == ::phase && thread != threadIdx.x));
    }
};
struct History { Access read, write; };
struct Watched : Span { std::vector<History> elements; };
std::vector<Watched> memory;  // The last is shared memory.

void record(History& past, bool is_write, bool is_shared) {
    if (is_shared && past.write.phase < first_phase_of_block) {
        require(is_write, "a thread reads shared memory that its block has not written");
        past = {};
    }
    require(!past.write.is_concurrent() && !(is_write && past.read.is_concurrent()), "two threads race");
    if (is_write) past.write = {phase, threadIdx.x};
    else if (past.read.is_concurrent()) past.read.thread = SEVERAL;
    else past.read = {phase, threadIdx.x};
}

void watch(char* at, size_t size, bool is_write) {
    Thread& own = threads[threadIdx.x];
    if (own.stack <= at && at < std::end(own.stack)) return;
    for (Watched& span : memory) {
        if (at < span.start || span.end < at + size) continue;
        if (!span.is_written) return require(!is_write, "a thread writes an array that is declared as read only");
        for (size_t byte = at - span.start; size; size -= span.element, byte += span.element)
            record(span.elements[byte / span.element], is_write, &span == &memory.back());
        return;
    }
    require(false, is_write ? "a thread writes outside its arrays" : "a thread reads outside its arrays");
}

// ---- Threads. They switch with _longjmp, because swapcontext makes a system call each time. ----

void stop_at(Stop stop) {
    Thread& own = threads[threadIdx.x];
    own.stop = stop;
    if (!_setjmp(own.pause)) _longjmp(scheduler, 1);
}

void resume(jmp_buf place) {
    if (!_setjmp(scheduler)) _longjmp(place, 1);
}

void thread_body(int number) {
    if (_setjmp(threads[number].beginning)) kernel(arguments), threads[threadIdx.x].stop = END;
    _longjmp(scheduler, 1);
}

void make_thread(int number) {
    ucontext_t context;
    getcontext(&context);
    context.uc_stack = {threads[number].stack, 0, sizeof(Thread::stack)};
    makecontext(&context, reinterpret_cast<void (*)()>(thread_body), 1, number);
    if (!_setjmp(scheduler)) setcontext(&context);
}

__attribute__((constructor)) void make_threads() {
    for (unsigned number = 0; number < MOST_THREADS; number++) make_thread(number);
}

void shuffle() {
    for (unsigned i = 0; i < blockDim.x; i++)
        memcpy(threads[i].received, threads[i ^ threads[i].gap].offered, sizeof(Thread::offered));
}

void run_block() {
    first_phase_of_block = ++phase;
    for (auto place = &Thread::beginning;; place = &Thread::pause) {
        for (threadIdx.x = 0; threadIdx.x < blockDim.x; threadIdx.x++) {
            resume(threads[threadIdx.x].*place);
            require(threads[threadIdx.x].stop == threads[0].stop, "only some threads reach a barrier or a shuffle");
        }
        if (threads[0].stop == END) return;
        if (threads[0].stop == BARRIER) phase++;
        else shuffle();
    }
}

}  // namespace

extern "C" {

const char* emulation_launch(void (*thread)(const char**), const char** values, const Launch* launch, char* shared,
                             char* shared_end) {
    if (_setjmp(launcher)) return fault;
    kernel = thread, arguments = values, gridDim.x = launch->blocks, blockDim.x = launch->threads, phase = 0;
    require(blockDim.x % 32 == 0 && 0 < blockDim.x && blockDim.x <= MOST_THREADS, "a block is not 1 to 32 whole warps");
    memory.clear();
    for (unsigned i = 0; i < launch->count; i++) memory.push_back({launch->arrays[i]});
    memory.push_back({{shared, shared_end, sizeof(float), true}});
    for (Watched& span : memory)
        if (span.is_written) span.elements.resize((span.end - span.start) / span.element);
    for (blockIdx.x = 0; blockIdx.x < gridDim.x; blockIdx.x++) run_block();
    return nullptr;
}

void __syncthreads() { stop_at(BARRIER); }

void emulation_shuffle(void* value, size_t size, int gap) {
    Thread& own = threads[threadIdx.x];
    memcpy(own.offered, value, size), own.gap = gap;
    stop_at(SHUFFLE);
    memcpy(value, own.received, size);
}

#define WATCH(size)                                                \
    void __tsan_read##size(char* at) { watch(at, size, false); } \
    void __tsan_write##size(char* at) { watch(at, size, true); }
WATCH(1) WATCH(2) WATCH(4) WATCH(8) WATCH(16)
void __tsan_read_range(char* at, size_t size) { watch(at, size, false); }
void __tsan_write_range(char* at, size_t size) { watch(at, size, true); }
void __tsan_init() {}
void __ubsan_handle_type_mismatch_v1() { require(false, "an access is misaligned"); }
}
