"""The CUDA kernels from Python: finding the GPU, building the library, launching. Only `operators` needs torch."""
