"""Small CUDA kernels written by hand, for testing the runner and the emulator without the printer."""

import numpy as np

from tile_engine.cuda.launch import CudaKernel, Parameter, prepare_launch

PRELUDE = r"""
#ifndef TILE_EMULATOR
extern __shared__ __align__(16) unsigned char shared_arena[];
#define SHARED_ARRAY(type, offset, bytes) ((type*)(shared_arena + (offset)))
__device__ inline float half_to_float(unsigned short h) {
  float f;
  asm("cvt.f32.f16 %0, %1;" : "=f"(f) : "h"(h));
  return f;
}
__device__ inline unsigned short float_to_half(float f) {
  unsigned short h;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(h) : "f"(f));
  return h;
}
#endif
template <class T, int N> struct __align__(sizeof(T) * N) Pack { T lane[N]; };
template <class T> __device__ inline T load(const T* address) { return *address; }
"""

C_TYPES = {
    "bool": np.bool_,
    "signed char": np.int8,
    "unsigned char": np.uint8,
    "short": np.int16,
    "unsigned short": np.uint16,
    "int": np.int32,
    "unsigned": np.uint32,
    "long long": np.int64,
    "unsigned long long": np.uint64,
    "float": np.float32,
    "double": np.float64,
}


def kernel(parameters, body, threads=64):
    """In `body`, `t` is the thread's index in its block and `i` its index in the grid."""
    source = (
        f'{PRELUDE}extern "C" __global__ void __launch_bounds__({threads}) probe({parameters}) {{\n'
        f"const int t = threadIdx.x, i = blockIdx.x * {threads} + t;\n{body}\n}}\n"
    )
    numbers = tuple(_parameter(each) for each in parameters.split(",") if "*" not in each)
    return CudaKernel("probe", source, numbers, threads)


def launch(gpu, probe, blocks, shared_bytes, arguments):
    count = len(arguments) - len(probe.numbers)
    prepare_launch(gpu, probe, blocks, shared_bytes, arguments[count:])(arguments[:count])


def run(gpu, probe, source, out_like, *scalars, blocks=1, shared_bytes=0):
    """Launch on a copy of `source`, an output shaped like `out_like` and the scalars, and return that output."""
    out = gpu.empty(out_like.shape, out_like.dtype)
    launch(gpu, probe, blocks, shared_bytes, [gpu.upload(source), out, *scalars])
    return fetch(gpu, out)


def fetch(gpu, array):
    result = np.empty(array.shape, array.dtype)
    gpu.download(array, result)
    return result


def _parameter(declaration):
    *words, name = declaration.split()
    return Parameter(name, np.dtype(C_TYPES[" ".join(word for word in words if word != "const")]))
