# Sourced by .ci/run with .venv active. Installs what tests/gpu needs on a machine with no GPU, under $CI_CACHE:
# NVIDIA's lean TensorRT runtime and TensorRT-RTX, each in a folder of its own, pycuda's source, and nvcc if there is none.
gpu_install() { python -m pip install --quiet --disable-pip-version-check --only-binary :all: "$@"; }

export POINT_PERCEPTION_TENSORRT=$CI_CACHE/tensorrt
gpu_install --no-deps --target "$POINT_PERCEPTION_TENSORRT/lean" tensorrt-lean-cu13-{bindings,libs}==11.4.0.106
gpu_install --no-deps --target "$POINT_PERCEPTION_TENSORRT/rtx" tensorrt-rtx-cu13-{bindings,libs}==1.7.1.116

# Only its manual is read, for the signatures.
python -m pip download --quiet --disable-pip-version-check --no-deps pycuda==2026.1 \
    --dest "$POINT_PERCEPTION_TENSORRT/pycuda"

if ! command -v nvcc >/dev/null; then
    gpu_install --no-deps --target "$CI_CACHE/cuda" nvidia-{cuda-nvcc,cuda-crt,nvvm}==13.0.88 \
        nvidia-cuda-runtime==13.0.96 nvidia-cuda-cccl==13.0.85
    export CUDA_HOME=$CI_CACHE/cuda/nvidia/cu13
    ln -sfn lib "$CUDA_HOME/lib64" # where nvcc looks for the runtime
fi
