// Runs a kernel's threads as fibres, one block at a time, and records launches while a stream is being captured.
//
// The schedule is as unfair as CUDA allows: a lane runs until it must wait for its warp, and a warp until it must
// wait for its block. A kernel that lacks a barrier therefore reads stale data.
#include <stdio.h>
#include <stdlib.h>
#include <ucontext.h>

#include <mutex>
#include <string>
#include <vector>

#include "cuda_runtime.h"

dim3 threadIdx, blockIdx;

constexpr size_t kSharedBytes = 48 << 10, kGuardBytes = 256;
namespace pp::shell_query {
thread_local int dynamic_shared[(kSharedBytes + kGuardBytes) / sizeof(int)];
}

struct Graph {
  std::vector<std::function<void()>> steps;
  bool spoiled = false;
};

namespace {

enum class Waits { kNothing, kWarp, kBlock, kForever };

using Place = void* [5];

struct Fibre {
  Place place;
  bool started = false;
  Waits waits;
  unsigned exchanges;
};

constexpr size_t kStackBytes = (32 << 10) + 192;  // not a power of two, or all stacks would share cache sets
Fibre fibres[1024];
alignas(64) char stacks[1024][kStackBytes];
Place scheduler;
uint64_t mailboxes[32][2][32];  // two per warp, as a lane may post again before the others have read
const std::function<void()>* body;
std::recursive_mutex running;
Graph* capture;
bool backwards;
std::string dropped_file;
int dropped_line;

[[noreturn]] void fail(const char* why) {
  fprintf(stderr, "CUDA emulation: %s\n", why);
  abort();
}

[[noreturn]] __attribute__((noipa)) void jump(Place place) { __builtin_longjmp(place, 1); }

__attribute__((noipa)) void wait_for(Waits what) {
  Fibre& fibre = fibres[threadIdx.x];
  fibre.waits = what;
  if (!__builtin_setjmp(fibre.place)) jump(scheduler);
}

void serve_threads() {
  for (;; wait_for(Waits::kForever)) (*body)();
}

// ucontext only makes the stack. Switching with it would cost a system call each time.
__attribute__((noipa)) void resume(unsigned thread) {
  threadIdx.x = thread;
  if (__builtin_setjmp(scheduler)) return;
  if (fibres[thread].started) jump(fibres[thread].place);
  fibres[thread].started = true;
  static ucontext_t context;
  getcontext(&context);
  context.uc_stack = {stacks[thread], 0, kStackBytes};
  makecontext(&context, serve_threads, 0);
  setcontext(&context);
}

unsigned in_turn(unsigned i, unsigned count) { return backwards ? count - 1 - i : i; }

// Returns whether the warp stopped at a block barrier, and not at the kernel's end.
bool run_warp(unsigned first) {
  for (;;) {
    int at_warp = 0, at_block = 0;
    for (unsigned i = 0; i < 32; ++i) {
      const unsigned thread = first + in_turn(i, 32);
      if (fibres[thread].waits != Waits::kForever) resume(thread);
      at_warp += fibres[thread].waits == Waits::kWarp;
      at_block += fibres[thread].waits == Waits::kBlock;
    }
    if (at_warp == 0) return at_block > 0;
    if (at_warp != 32) fail("only some lanes reached a warp-wide call");
  }
}

void run_block(unsigned threads, size_t shared_bytes) {
  char* shared = reinterpret_cast<char*>(pp::shell_query::dynamic_shared);
  memset(shared, 0x7b, shared_bytes + kGuardBytes);
  for (unsigned thread = 0; thread < threads; ++thread) {
    fibres[thread].waits = Waits::kNothing;
    fibres[thread].exchanges = 0;
  }
  for (bool waiting = true; waiting;) {
    waiting = false;
    for (unsigned i = 0; i < threads / 32; ++i) waiting |= run_warp(32 * in_turn(i, threads / 32));
  }
  for (size_t i = shared_bytes; i < shared_bytes + kGuardBytes; ++i) {
    if (shared[i] != 0x7b) fail("a write went past the dynamic shared memory");
  }
}

void queue(std::function<void()> step) {
  const std::lock_guard lock(running);
  capture ? capture->steps.push_back(step) : step();
}

bool dropped(const char* file, int line) { return line == dropped_line && strstr(file, dropped_file.c_str()); }

}  // namespace

namespace emulation {

cudaError_t launch(const cudaLaunchConfig_t& config, std::function<void()> thread) {
  const dim3 grid = config.gridDim;
  const unsigned threads = config.blockDim.x;
  if (threads > 1024 || threads % 32 || grid.y > 65535 || grid.z > 65535) return cudaErrorInvalidValue;
  if (config.dynamicSmemBytes > kSharedBytes) return cudaErrorInvalidValue;
  queue([=] {
    body = &thread;
    for (size_t i = 0; i < size_t{grid.x} * grid.y * grid.z; ++i) {
      blockIdx = dim3(i % grid.x, i / grid.x % grid.y, i / grid.x / grid.y);
      run_block(threads, config.dynamicSmemBytes);
    }
  });
  return cudaSuccess;
}

void block_barrier(const char* file, int line) {
  if (!dropped(file, line)) wait_for(Waits::kBlock);
}

void warp_barrier(const char* file, int line) {
  if (!dropped(file, line)) wait_for(Waits::kWarp);
}

const uint64_t* exchange(uint64_t bits) {
  uint64_t* mailbox = mailboxes[threadIdx.x / 32][fibres[threadIdx.x].exchanges++ % 2];
  mailbox[lane()] = bits;
  wait_for(Waits::kWarp);
  return mailbox;
}

}  // namespace emulation

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, cudaStreamCaptureMode) {
  if (!stream || capture) return cudaErrorInvalidValue;
  capture = new Graph;
  return cudaSuccess;
}

cudaError_t cudaStreamEndCapture(cudaStream_t, cudaGraph_t* graph) {
  if (!capture) return cudaErrorInvalidValue;
  *graph = capture;
  capture = nullptr;
  return (*graph)->spoiled ? cudaErrorStreamCaptureInvalidated : cudaSuccess;
}

cudaError_t cudaGraphInstantiateWithFlags(cudaGraphExec_t* executable, cudaGraph_t graph, unsigned long long) {
  *executable = new Graph(*graph);
  return cudaSuccess;
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t executable, cudaStream_t) {
  for (const auto& step : executable->steps) queue(step);
  return cudaSuccess;
}

cudaError_t cudaGraphDestroy(cudaGraph_t graph) {
  delete graph;
  return cudaSuccess;
}

cudaError_t cudaGraphExecDestroy(cudaGraphExec_t executable) { return cudaGraphDestroy(executable); }

const char* cudaGetErrorString(cudaError_t status) {
  return status == cudaErrorInvalidValue ? "invalid argument" : "emulated failure";
}

// What tests call.
extern "C" {

void emulation_run_backwards(int value) { backwards = value; }

void emulation_drop_barrier(const char* file, int line) {
  dropped_file = file;
  dropped_line = line;
}

// Work of the test's own on the stream: done now, or at each replay if the stream is being captured.
void emulation_queue(void (*step)()) { queue(step); }

// What a call that is illegal during capture, such as a synchronisation, does to it.
void emulation_spoil_capture() {
  if (capture) capture->spoiled = true;
}
}
