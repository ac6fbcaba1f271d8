"""Running TensorRT engines, without torch. `backend`, `cache` and `toolchain` import even without TensorRT."""
