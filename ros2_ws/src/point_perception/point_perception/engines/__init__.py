"""Making TensorRT engines and checking a GPU. Both compare whole pipelines, so this lies above `pipeline`."""
