// What a kernel calls in the runtime.
#pragma once

using Slot = unsigned long long;

// Grids and blocks have one dimension.
struct Index {
  unsigned x;
};

extern "C" {
Index emulator_thread_index();
Index emulator_block_index();
Index emulator_block_size();
Index emulator_grid_size();
void emulator_barrier();
unsigned long long emulator_shuffle_down(unsigned mask, unsigned long long bits, unsigned delta, int width);
void emulator_atomic(void* address, int size);
void* emulator_shared_array(long long offset, long long bytes);
float half_to_float(unsigned short half);
unsigned short float_to_half(float value);
}
