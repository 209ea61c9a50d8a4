// CUDA's words, for g++. Included before every kernel; no standard header, so that kernels build quickly.
#pragma once

#include "interface.h"

#define TILE_EMULATOR 1

#define __global__
// Traffic is grouped by instruction address, so every use of a helper needs instructions of its own.
#define __device__ __attribute__((always_inline))
#define __forceinline__ inline
#define __launch_bounds__(...)
#define __align__(bytes) __attribute__((aligned(bytes)))

#define threadIdx (emulator_thread_index())
#define blockIdx (emulator_block_index())
#define blockDim (emulator_block_size())
#define gridDim (emulator_grid_size())
#define __syncthreads() emulator_barrier()
#define SHARED_ARRAY(type, offset, bytes) ((type*)emulator_shared_array(offset, bytes))

#define in_global_memory(address) (address)

#define __int_as_float(value) __builtin_bit_cast(float, (int)(value))
#define __float_as_int(value) __builtin_bit_cast(int, (float)(value))
#define __longlong_as_double(value) __builtin_bit_cast(double, (long long)(value))
#define __double_as_longlong(value) __builtin_bit_cast(long long, (double)(value))

extern "C" {
float fmaf(float, float, float), sqrtf(float), fabsf(float), floorf(float), rintf(float), expf(float), logf(float);
double fma(double, double, double), sqrt(double), fabs(double), floor(double), rint(double), exp(double), log(double);
}

template <class T>
__device__ inline T __shfl_down_sync(unsigned mask, T value, unsigned delta, int width = 32) {
  static_assert(sizeof(T) == 4 || sizeof(T) == 8, "a shuffle moves 4 or 8 bytes");
  if constexpr (sizeof(T) == 4) {
    const unsigned bits = emulator_shuffle_down(mask, __builtin_bit_cast(unsigned, value), delta, width);
    return __builtin_bit_cast(T, bits);
  } else {
    const auto bits = emulator_shuffle_down(mask, __builtin_bit_cast(unsigned long long, value), delta, width);
    return __builtin_bit_cast(T, bits);
  }
}

// Threads are switched only at barriers and shuffles, so a plain update is atomic. The runtime checks it as one access.
template <class T>
__attribute__((noinline, no_sanitize("thread"))) void combine(T* address, T value, char how) {
  *address = how == '+' ? *address + value : (how == '<') == (value < *address) ? value : *address;
}

#define ATOMIC(address, value, how) (emulator_atomic(address, sizeof *(address)), combine(address, value, how))
#define atomicAdd(address, value) ATOMIC(address, value, '+')
#define atomicMin(address, value) ATOMIC(address, value, '<')
#define atomicMax(address, value) ATOMIC(address, value, '>')

// Each of the selector's four digits names one of the eight bytes.
__device__ inline unsigned __byte_perm(unsigned low, unsigned high, unsigned selector) {
  const unsigned long long bytes = (unsigned long long)high << 32 | low;
  unsigned result = 0;
  for (int place = 0; place < 4; ++place) result |= (bytes >> 8 * (selector >> 4 * place & 7) & 255) << 8 * place;
  return result;
}

namespace entry {

template <class T>
constexpr char kind = 'i';
template <>
inline constexpr char kind<float> = 'f';
template <>
inline constexpr char kind<double> = 'f';
template <class T>
constexpr char kind<T*> = 'w';
template <class T>
constexpr char kind<const T*> = 'r';

// Two characters a parameter: integer, float, read-only or writable pointer, then its size.
template <class... Parameters>
struct Signature {
  static constexpr char codes[][2] = {{kind<Parameters>, '0' + sizeof(Parameters)}..., {0, 0}};
};

template <class... Parameters>
const char* signature(void (*)(Parameters...)) {
  return Signature<Parameters...>::codes[0];
}

template <int... Positions>
struct Sequence {};

// Each argument fills the start of an 8-byte slot. Slots are host memory, so reading them is not checked.
template <class... Parameters, int... Positions>
__attribute__((no_sanitize("thread"))) void call(void (*kernel)(Parameters...), const Slot* slots,
                                                 Sequence<Positions...>) {
  kernel(*(const Parameters*)(slots + Positions)...);
}

template <class... Parameters>
void call(void (*kernel)(Parameters...), const Slot* slots) {
  call(kernel, slots, Sequence<__integer_pack(int(sizeof...(Parameters)))...>{});
}

}  // namespace entry

#define EXPORT_KERNEL(name)                                                   \
  extern "C" void run_##name(const Slot* slots) { entry::call(name, slots); } \
  extern "C" const char* signature_##name() { return entry::signature(name); }
