// The C interface of the kernel library.
//
// A launcher only queues work on `stream`. It neither allocates nor synchronises, so it can be captured in a CUDA
// graph. It returns a cudaError_t, 0 on success. Arrays are dense, row-major and on the device unless stated.
// `half` says whether the arrays passed as void pointers hold FP16 or FP32. A workspace is 16-byte aligned, has the
// size that the launcher's `_workspace` function gives, and needs no initial value.
#pragma once

#include <stddef.h>

extern "C" {

// xyz (batch, n, 3) -> indices (batch, count).
size_t pp_farthest_point_sample_workspace(int batch, int n);
int pp_farthest_point_sample(const float* xyz, int* indices, int batch, int n, int count, void* workspace,
                             void* stream);

// values (batch, n, width) -> indices (batch, count). The workspace holds an n x n matrix per cloud.
size_t pp_feature_farthest_point_sample_workspace(int batch, int n);
int pp_feature_farthest_point_sample(const float* values, int* indices, int batch, int n, int width, int count,
                                     void* workspace, void* stream);

// xyz (batch, n, 3), centres (batch, m, 3) -> indices[s] (batch, m, ks[s]), for 1 to 4 shells with k up to 512.
// `indices`, the radii and `ks` are host arrays with one entry per shell.
size_t pp_shell_query_workspace(int batch, int n);
int pp_shell_query(const float* xyz, const float* centres, int* const* indices, int batch, int n, int m, int shells,
                   const float* min_radii, const float* radii, const int* ks, void* workspace, void* stream);

// xyz (batch, n, 3), centres (batch, m, 3), terms (batch, n, channels), weight (3, channels), indices (batch, m, k),
// headings (batch, m, 2) or null -> grouped (batch, m, k, channels).
int pp_group(const float* xyz, const float* centres, const void* terms, const float* weight, const int* indices,
             const float* headings, void* grouped, int batch, int n, int m, int k, int channels, float reach,
             int half, void* stream);

// grouped (groups, k, channels), bias (channels) -> pooled (groups, channels).
int pp_max_pool(const void* grouped, const float* bias, void* pooled, int groups, int k, int channels, int half,
                void* stream);

// fine (batch, n, 3), coarse (batch, m, 3) with m >= 3 -> indices and squared distances, both (batch, n, 3).
int pp_three_nearest(const float* fine, const float* coarse, int* indices, float* distances, int batch, int n, int m,
                     void* stream);

// features (batch, m, channels), indices and weights (batch, n, 3) -> blended (batch, n, channels).
int pp_interpolate(const void* features, const int* indices, const float* weights, void* blended, int batch, int n,
                   int m, int channels, int half, void* stream);

// CUDA graphs, for callers that have none of their own. Every successful begin needs an end, even after a failure.
int pp_begin_capture(void* stream);
int pp_end_capture(void* stream, void** graph);
int pp_replay_graph(void* graph, void* stream);
int pp_destroy_graph(void* graph);

// Fails if the driver cannot run this library's code on the current device.
int pp_probe();

const char* pp_error_text(int status);
}
