// The whole library as one translation unit, so that CUDA's headers are compiled once and not once per operator.
#include "farthest_point_sample.cu"
#include "feature_farthest_point_sample.cu"
#include "group.cu"
#include "interpolate.cu"
#include "max_pool.cu"
#include "runtime.cu"
#include "shell_query.cu"
#include "three_nearest.cu"
