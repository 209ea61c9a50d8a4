// What the runtime's parts share. It runs one launch at a time, one block at a time.
#pragma once

#include <cstdint>

#include "interface.h"

constexpr int WARP_SIZE = 32;
constexpr int MAX_THREADS = 1024;

// The next four structures are mirrored in execution.py.

struct Allocation {
  uint8_t* bytes;
  int64_t size;
  uint8_t* written;          // Per byte: has anything ever stored here?
  const uint16_t* argument;  // Per byte: 1 + the position of an argument that views it, or 0.
  int64_t is_writable;
};

struct Launch {
  void (*kernel)(const Slot*);
  const Slot* slots;
  const char* const* argument_names;
  const Allocation* allocations;
  int64_t allocation_count;
  int64_t blocks;
  int64_t threads;
  int64_t shared_bytes;
  int64_t counts_traffic;
};

// One block's loads, or stores, of one array.
struct Traffic {
  int64_t block;
  int64_t is_shared;
  int64_t array;  // An argument's position, or a shared array's offset.
  int64_t is_store;
  int64_t requests;
  int64_t bytes_used;
  int64_t sectors;
  int64_t worst_conflict;
  int64_t widest_access;
};

struct Outcome {
  const char* fault;     // Null if there was none.
  int64_t fault_offset;  // Of the guilty instruction, in the kernel's library.
  int64_t barriers;
  int64_t shuffles;
  const Traffic* traffic;
  int64_t traffic_count;
};

struct Access {
  const void* instruction;
  uintptr_t address;
  int size;
  bool is_store;
  bool is_atomic = false;  // It is then a store too, and needs what a load does.
};

// Where the launch stands. A phase is the stretch between two barriers; phases count from 1 through all blocks.
struct Position {
  unsigned block;
  int thread;
  uint32_t phase;
  uint32_t first_phase_of_block;
};

inline Launch launch;
inline Outcome outcome;
inline Position now;

// Ends the launch.
[[noreturn]] __attribute__((format(printf, 2, 3))) void fault(const void* instruction, const char* format, ...);
bool is_in_kernel_library(const void* address);

namespace fibres {
void restart(int thread, void (*body)());
void resume(int thread);
void suspend(int thread);
bool is_on_stack(int thread, uintptr_t address);
}  // namespace fibres

namespace memory {
void begin_launch();
void begin_block();
void end_launch();
void check(const Access& access);
}  // namespace memory

namespace traffic {
void begin_launch();
void note(const Access& access, bool is_shared, int64_t array);
void end_warp_phase();
void end_block();
}  // namespace traffic
