// What Python needs of the CUDA runtime besides launches. pycuda offers no graphs.
#include "grid.cuh"

// In thread-local mode, what other threads do on the GPU meanwhile neither fails nor spoils the capture.
int pp_begin_capture(void* stream) {
  return cudaStreamBeginCapture(static_cast<cudaStream_t>(stream), cudaStreamCaptureModeThreadLocal);
}

int pp_end_capture(void* stream, void** graph) {
  cudaGraph_t captured = nullptr;
  cudaGraphExec_t executable = nullptr;
  cudaError_t status = cudaStreamEndCapture(static_cast<cudaStream_t>(stream), &captured);
  if (status == cudaSuccess) status = cudaGraphInstantiateWithFlags(&executable, captured, 0);
  if (captured != nullptr) cudaGraphDestroy(captured);
  *graph = executable;
  return status;
}

int pp_replay_graph(void* graph, void* stream) {
  return cudaGraphLaunch(static_cast<cudaGraphExec_t>(graph), static_cast<cudaStream_t>(stream));
}

int pp_destroy_graph(void* graph) { return cudaGraphExecDestroy(static_cast<cudaGraphExec_t>(graph)); }

int pp_probe() {
  cudaFuncAttributes attributes;
  return cudaFuncGetAttributes(&attributes, pp::grid::sort_into_grid);
}

const char* pp_error_text(int status) { return cudaGetErrorString(static_cast<cudaError_t>(status)); }
