// Runs a grid: each warp in turn goes as far as the next barrier, and its lanes meet at every shuffle.

#include <dlfcn.h>
#include <setjmp.h>

#include <algorithm>
#include <cstdarg>
#include <cstdio>

#include "runtime.h"

namespace {

// What an absent lane gives a shuffle: NaN as a float or a double, and huge as an integer.
constexpr uint64_t UNDEFINED_BITS = 0x7FF5A5A57FE5A5A5;

enum class State { runnable, at_barrier, at_shuffle, returned };

struct Shuffle {
  unsigned mask;
  uint64_t offered;
  unsigned delta;
  int width;
  uint64_t received;
};

struct Thread {
  State state;
  const void* instruction;  // Where it waits.
  Shuffle shuffle;
};

Thread threads[MAX_THREADS];
jmp_buf end_of_launch;

const char* library_base(const void* address) {
  Dl_info library;
  return dladdr(address, &library) ? static_cast<const char*>(library.dli_fbase) : nullptr;
}

void wait_at(State state, const void* instruction) {
  threads[now.thread].state = state;
  threads[now.thread].instruction = instruction;
  fibres::suspend(now.thread);
}

void run_thread() {
  launch.kernel(launch.slots);
  threads[now.thread].state = State::returned;
}

class Warp {
 public:
  explicit Warp(int first_thread)
      : first_thread_(first_thread),
        lanes_(threads + first_thread),
        lane_count_(std::min<int>(WARP_SIZE, launch.threads - first_thread)) {}

  void run_to_barrier() {
    do {
      run_lanes();
    } while (complete_shuffles());
    for (int lane = 0; lane < lane_count_; ++lane) {
      if (lanes_[lane].state != State::at_shuffle) continue;
      now.thread = first_thread_ + lane;
      fault(lanes_[lane].instruction, "shuffle mask 0x%08x names lane %d, which does not join with the same mask",
            lanes_[lane].shuffle.mask, missing_partner(lane));
    }
    traffic::end_warp_phase();
  }

 private:
  static constexpr int NOBODY = -1;

  void run_lanes() {
    for (int lane = 0; lane < lane_count_; ++lane) {
      if (lanes_[lane].state != State::runnable) continue;
      now.thread = first_thread_ + lane;
      fibres::resume(now.thread);
    }
  }

  // A mask may name lanes past the end of the block, as the full mask does in a partial warp.
  bool takes_part(int lane, unsigned mask) const { return lane < lane_count_ && (mask >> lane & 1); }

  int missing_partner(int lane) const {
    const Thread& self = lanes_[lane];
    for (int other = 0; other < lane_count_; ++other) {
      const Thread& partner = lanes_[other];
      const bool has_joined = partner.state == State::at_shuffle && partner.instruction == self.instruction &&
                              partner.shuffle.mask == self.shuffle.mask;
      if (takes_part(other, self.shuffle.mask) && !has_joined) return other;
    }
    return NOBODY;
  }

  bool complete_shuffles() {
    const int64_t before = outcome.shuffles;
    for (int lane = 0; lane < lane_count_; ++lane) {
      if (lanes_[lane].state == State::at_shuffle && missing_partner(lane) == NOBODY)
        exchange(lanes_[lane].shuffle.mask);
    }
    return outcome.shuffles != before;
  }

  void exchange(unsigned mask) {
    ++outcome.shuffles;
    for (int lane = 0; lane < lane_count_; ++lane) {
      if (!takes_part(lane, mask)) continue;
      Shuffle& shuffle = lanes_[lane].shuffle;
      const bool leaves_segment = lane % shuffle.width + int(shuffle.delta) >= shuffle.width;
      const int source = leaves_segment ? lane : lane + shuffle.delta;
      shuffle.received = takes_part(source, mask) ? lanes_[source].shuffle.offered : UNDEFINED_BITS;
      lanes_[lane].state = State::runnable;
    }
  }

  int first_thread_;
  Thread* lanes_;
  int lane_count_;
};

// False once every thread has returned. Stricter than hardware, which lets a returned thread miss a barrier.
bool pass_barrier() {
  Thread* const end = threads + launch.threads;
  const Thread* waiter =
      std::find_if(threads, end, [](const Thread& thread) { return thread.state == State::at_barrier; });
  if (waiter == end) return false;
  now.thread = waiter - threads;
  for (Thread* other = threads; other != end; ++other) {
    if (other->state == State::returned || other->instruction != waiter->instruction) {
      fault(waiter->instruction, "divergent barrier: thread %d %s", int(other - threads),
            other->state == State::returned ? "has returned" : "waits at another");
    }
    other->state = State::runnable;
  }
  ++outcome.barriers;
  return true;
}

void run_block() {
  memory::begin_block();
  now.first_phase_of_block = now.phase + 1;
  for (int thread = 0; thread < launch.threads; ++thread) {
    threads[thread].state = State::runnable;
    fibres::restart(thread, run_thread);
  }
  do {
    ++now.phase;
    for (int first = 0; first < launch.threads; first += WARP_SIZE) Warp(first).run_to_barrier();
  } while (pass_barrier());
  traffic::end_block();
}

}  // namespace

bool is_in_kernel_library(const void* address) {
  return library_base(address) == library_base(reinterpret_cast<const void*>(launch.kernel));
}

// Leaves by a long jump, so no caller may own anything that needs a destructor.
void fault(const void* instruction, const char* format, ...) {
  static char message[512];
  const int prefix = snprintf(message, sizeof message, "block %u, thread %d: ", now.block, now.thread);
  va_list details;
  va_start(details, format);
  vsnprintf(message + prefix, sizeof message - prefix, format, details);
  va_end(details);
  outcome.fault = message;
  // A return address lies just past its call.
  outcome.fault_offset = static_cast<const char*>(instruction) - library_base(instruction) - 1;
  _longjmp(end_of_launch, 1);
}

extern "C" {

const Outcome* emulator_launch(const Launch* request) {
  launch = *request;
  outcome = {};
  now = {};
  memory::begin_launch();
  traffic::begin_launch();
  if (!_setjmp(end_of_launch)) {
    for (; now.block < launch.blocks; ++now.block) run_block();
  }
  memory::end_launch();
  return &outcome;
}

Index emulator_thread_index() { return {unsigned(now.thread)}; }
Index emulator_block_index() { return {now.block}; }
Index emulator_block_size() { return {unsigned(launch.threads)}; }
Index emulator_grid_size() { return {unsigned(launch.blocks)}; }

void emulator_barrier() { wait_at(State::at_barrier, __builtin_return_address(0)); }

unsigned long long emulator_shuffle_down(unsigned mask, unsigned long long bits, unsigned delta, int width) {
  const void* instruction = __builtin_return_address(0);
  const int lane = now.thread % WARP_SIZE;
  if (!(mask >> lane & 1)) fault(instruction, "shuffle mask 0x%08x leaves out the caller's lane %d", mask, lane);
  if (width < 1 || width > WARP_SIZE || (width & (width - 1))) {
    fault(instruction, "shuffle width %d is not a power of two up to 32", width);
  }
  if (delta >= WARP_SIZE) fault(instruction, "shuffle delta %u is more than a warp", delta);
  Shuffle& shuffle = threads[now.thread].shuffle;
  shuffle = {mask, bits, delta, width, 0};
  wait_at(State::at_shuffle, instruction);
  return shuffle.received;
}

}  // extern "C"
