// Kernels are built with g++'s sanitizers but linked to these functions in place of the sanitizers' libraries.
// The names are internal to the compiler; the planted faults in the tests show that they still hold.

#include <cstddef>

#include "runtime.h"

#define CHECK_ACCESS(address, size, is_store) \
  memory::check({__builtin_return_address(0), reinterpret_cast<uintptr_t>(address), int(size), is_store})

#define DEFINE_HOOKS(size)                                                      \
  void __tsan_read##size(void* address) { CHECK_ACCESS(address, size, false); } \
  void __tsan_write##size(void* address) { CHECK_ACCESS(address, size, true); }

extern "C" {

DEFINE_HOOKS(1)
DEFINE_HOOKS(2)
DEFINE_HOOKS(4)
DEFINE_HOOKS(8)
DEFINE_HOOKS(16)

void __tsan_read_range(void* address, size_t size) { CHECK_ACCESS(address, size, false); }
void __tsan_write_range(void* address, size_t size) { CHECK_ACCESS(address, size, true); }
void __tsan_init() {}

void emulator_atomic(void* address, int size) {
  memory::check({__builtin_return_address(0), reinterpret_cast<uintptr_t>(address), size, true, true});
}

void __ubsan_handle_out_of_bounds(void*, void*) {
  fault(__builtin_return_address(0), "out of bounds: index into a thread's own array");
}

void __ubsan_handle_divrem_overflow(void*, void*, void*) {
  fault(__builtin_return_address(0), "integer division by zero");
}

}  // extern "C"
