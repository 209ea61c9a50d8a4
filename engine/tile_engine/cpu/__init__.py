"""The CPU target: LLVM IR with explicit vectors, run on a thread pool."""
