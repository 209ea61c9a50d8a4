// Checks every load and store: bounds, alignment, an earlier write, and races.
//
// Two accesses race if one is a store and no barrier lies between them. That depends on phases alone, so the order
// in which threads happen to run hides nothing. An atomic update counts as a store, except against another.

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <vector>

#include "runtime.h"

namespace memory {
namespace {

constexpr int16_t SEVERAL_THREADS = -1;

// Of one byte. Phase 0 means never.
struct History {
  uint32_t store_phase;
  uint32_t load_phase;
  int16_t storer;
  int16_t loader;
  bool is_atomic;  // Whether all the stores of `store_phase` were.
};

// The byte an access starts at, in the words of a report.
struct Place {
  const char* array;
  int64_t offset;
};

struct SharedArray {
  int64_t offset;
  int64_t bytes;
  char name[32];
};

// Each shared array sees the arena through a mapping of its own. An address thus tells which array it came from, so
// running into the next array is out of bounds, while arrays that overlap on purpose still share their bytes.
constexpr int64_t WINDOW_BYTES = 1 << 20;
constexpr int64_t ARENA_START = WINDOW_BYTES / 2;
constexpr size_t MAX_SHARED_ARRAYS = 128;

char* windows;
std::vector<SharedArray> shared_arrays;
std::vector<History> shared_history;
std::vector<History*> global_histories;  // Null for a read-only allocation, which cannot race.

void require(bool succeeded) {
  if (succeeded) return;
  perror("the emulator cannot map memory");
  abort();
}

char* map_windows() {
  const int arena = memfd_create("shared memory", MFD_CLOEXEC);
  require(arena >= 0 && ftruncate(arena, WINDOW_BYTES) == 0);
  void* reserved = mmap(nullptr, MAX_SHARED_ARRAYS * WINDOW_BYTES, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  require(reserved != MAP_FAILED);
  for (size_t index = 0; index < MAX_SHARED_ARRAYS; ++index) {
    char* window = static_cast<char*>(reserved) + index * WINDOW_BYTES;
    require(mmap(window, WINDOW_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, arena, 0) == window);
  }
  close(arena);
  return static_cast<char*>(reserved);
}

[[noreturn]] void refuse(const Access& access, Place place, const char* problem) {
  fault(access.instruction, "%s: %d-byte %s at byte %ld of %s", problem, access.size,
        access.is_atomic ? "atomic" : access.is_store ? "store" : "load", long(place.offset), place.array);
}

bool is_from_earlier_block(uint32_t phase) { return phase != 0 && phase < now.first_phase_of_block; }

const char* race_with(const History& byte, const Access& access) {
  if (!(access.is_atomic && byte.is_atomic)) {
    if (is_from_earlier_block(byte.store_phase)) return "race with another block's store";
    if (byte.store_phase == now.phase && byte.storer != now.thread) return "race with another thread's store";
  }
  if (!access.is_store) return nullptr;
  if (is_from_earlier_block(byte.load_phase)) return "race with another block's load";
  if (byte.load_phase == now.phase && byte.loader != now.thread) return "race with another thread's load";
  return nullptr;
}

void check_races(const Access& access, Place place, History* bytes) {
  for (History* byte = bytes; byte != bytes + access.size; ++byte) {
    if (const char* race = race_with(*byte, access)) refuse(access, place, race);
    if (access.is_store) {
      const bool is_again = byte->store_phase == now.phase;
      byte->is_atomic = access.is_atomic && (byte->is_atomic || !is_again);
      byte->storer = is_again && byte->storer != now.thread ? SEVERAL_THREADS : now.thread;
      byte->store_phase = now.phase;
    } else if (!is_from_earlier_block(byte->load_phase)) {  // Another block's load forbids every later store.
      byte->loader = byte->load_phase == now.phase && byte->loader != now.thread ? SEVERAL_THREADS : now.thread;
      byte->load_phase = now.phase;
    }
  }
}

void check_alignment(const Access& access, Place place) {
  if (access.size > 16 || (access.size & (access.size - 1))) refuse(access, place, "no GPU instruction has this width");
  if (access.address & (access.size - 1)) refuse(access, place, "misaligned");
}

void check_shared(const Access& access, const SharedArray& array, int64_t arena_offset) {
  const Place place{array.name, arena_offset - array.offset};
  if (place.offset < 0 || place.offset + access.size > array.bytes) refuse(access, place, "out of bounds");
  check_alignment(access, place);
  History* bytes = &shared_history[arena_offset];
  const auto is_unwritten = [](const History& byte) { return byte.store_phase == 0; };
  const bool reads = access.is_atomic || !access.is_store;
  if (reads && std::any_of(bytes, bytes + access.size, is_unwritten)) refuse(access, place, "uninitialised");
  check_races(access, place, bytes);
  traffic::note(access, true, array.offset);
}

Place place_in_argument(const Access& access, int argument) {
  return {launch.argument_names[argument], int64_t(access.address - launch.slots[argument])};
}

void check_global(const Access& access, const Allocation& allocation, History* history, int64_t offset) {
  const int argument = allocation.argument[offset] - 1;
  const Place place = place_in_argument(access, argument);
  if (offset + access.size > allocation.size) refuse(access, place, "out of bounds");
  for (int64_t byte = offset; byte < offset + access.size; ++byte) {
    if (!allocation.argument[byte]) refuse(access, place, "out of bounds");
  }
  check_alignment(access, place);
  if (access.is_store && !allocation.is_writable) refuse(access, place, "read-only");
  for (int64_t byte = offset; byte < offset + access.size; ++byte) {
    if (access.is_store && !access.is_atomic) allocation.written[byte] = true;
    if (!allocation.written[byte]) refuse(access, place, "uninitialised");
  }
  if (history) check_races(access, place, history + offset);
  traffic::note(access, false, argument);
}

// A stray address belongs to no array, so the report names the closest.
[[noreturn]] void refuse_stray(const Access& access) {
  Place closest{"the address space", int64_t(access.address)};
  for (int argument = 0; launch.argument_names[argument]; ++argument) {
    const Place place = place_in_argument(access, argument);
    const bool is_array = place.array[0] != '\0';
    if (is_array && std::abs(place.offset) < std::abs(closest.offset)) closest = place;
  }
  refuse(access, closest, "out of bounds");
}

}  // namespace

void begin_launch() {
  if (!windows) windows = map_windows();
  shared_arrays.clear();
  global_histories.clear();
  for (int64_t index = 0; index < launch.allocation_count; ++index) {
    const Allocation& allocation = launch.allocations[index];
    // calloc, because it leaves untouched pages unmapped.
    void* history = allocation.is_writable ? calloc(allocation.size + 1, sizeof(History)) : nullptr;
    require(history || !allocation.is_writable);
    global_histories.push_back(static_cast<History*>(history));
  }
}

void begin_block() { shared_history.assign(launch.shared_bytes, History{}); }

void end_launch() {
  for (History* history : global_histories) free(history);
}

void check(const Access& access) {
  if (fibres::is_on_stack(now.thread, access.address)) return;
  const uintptr_t in_windows = access.address - reinterpret_cast<uintptr_t>(windows);
  if (in_windows < shared_arrays.size() * WINDOW_BYTES) {
    return check_shared(access, shared_arrays[in_windows / WINDOW_BYTES],
                        int64_t(in_windows % WINDOW_BYTES) - ARENA_START);
  }
  for (int64_t index = 0; index < launch.allocation_count; ++index) {
    const Allocation& allocation = launch.allocations[index];
    const uintptr_t offset = access.address - reinterpret_cast<uintptr_t>(allocation.bytes);
    if (offset < uintptr_t(allocation.size) && allocation.argument[offset]) {
      return check_global(access, allocation, global_histories[index], offset);
    }
  }
  const bool loads_constant = !access.is_store && is_in_kernel_library(reinterpret_cast<const void*>(access.address));
  if (!loads_constant) refuse_stray(access);
}

extern "C" void* emulator_shared_array(long long offset, long long bytes) {
  const auto is_same = [&](const SharedArray& array) { return array.offset == offset && array.bytes == bytes; };
  const size_t index = std::find_if(shared_arrays.begin(), shared_arrays.end(), is_same) - shared_arrays.begin();
  if (index == shared_arrays.size()) {
    const void* instruction = __builtin_return_address(0);
    if (offset < 0 || bytes < 0 || offset + bytes > launch.shared_bytes) {
      fault(instruction, "out of bounds: a shared array of %lld bytes at %lld, and the launch has %ld", bytes, offset,
            long(launch.shared_bytes));
    }
    if (index == MAX_SHARED_ARRAYS) fault(instruction, "more than %zu shared arrays", MAX_SHARED_ARRAYS);
    SharedArray& array = shared_arrays.emplace_back(SharedArray{offset, bytes, {}});
    snprintf(array.name, sizeof array.name, "shared+%lld", offset);
  }
  return windows + index * WINDOW_BYTES + ARENA_START + offset;
}

}  // namespace memory
