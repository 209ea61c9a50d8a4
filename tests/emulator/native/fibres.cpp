// One stack per CUDA thread, with no assembly, so any processor will do.
//
// setcontext makes a system call, so it only opens each stack, once. Every later switch is a long jump.

#include <setjmp.h>
#include <sys/mman.h>
#include <ucontext.h>

#include <cstdio>
#include <cstdlib>

#include "runtime.h"

namespace fibres {
namespace {

constexpr size_t STACK_BYTES = 1 << 20;
constexpr size_t GUARD_BYTES = 1 << 16;

struct Fibre {
  char* stack;
  void (*body)();
  jmp_buf start;
  jmp_buf suspension;
  bool is_suspended;
};

Fibre fibres[MAX_THREADS];
jmp_buf scheduler;

void base_of_stack(int thread) {
  if (!_setjmp(fibres[thread].start)) _longjmp(scheduler, 1);
  fibres[thread].body();
  _longjmp(scheduler, 1);
}

void open_stack(int thread) {
  void* stack = mmap(nullptr, STACK_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (stack == MAP_FAILED || mprotect(stack, GUARD_BYTES, PROT_NONE)) {
    perror("the emulator cannot map a stack");
    abort();
  }
  fibres[thread].stack = static_cast<char*>(stack);
  ucontext_t context;
  getcontext(&context);
  context.uc_stack.ss_sp = stack;
  context.uc_stack.ss_size = STACK_BYTES;
  context.uc_link = nullptr;
  makecontext(&context, reinterpret_cast<void (*)()>(base_of_stack), 1, thread);
  if (!_setjmp(scheduler)) setcontext(&context);
}

}  // namespace

// Drops whatever the fibre was doing, which is how a faulty launch is cleaned up.
void restart(int thread, void (*body)()) {
  if (!fibres[thread].stack) open_stack(thread);
  fibres[thread].body = body;
  fibres[thread].is_suspended = false;
}

void resume(int thread) {
  Fibre& fibre = fibres[thread];
  if (!_setjmp(scheduler)) _longjmp(fibre.is_suspended ? fibre.suspension : fibre.start, 1);
}

void suspend(int thread) {
  fibres[thread].is_suspended = true;
  if (!_setjmp(fibres[thread].suspension)) _longjmp(scheduler, 1);
}

bool is_on_stack(int thread, uintptr_t address) {
  return address - reinterpret_cast<uintptr_t>(fibres[thread].stack) < STACK_BYTES;
}

}  // namespace fibres
