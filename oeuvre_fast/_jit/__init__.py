"""Compiling, the disk cache, vectors and pointers: the only code that knows LLVM or Numba's internals."""
