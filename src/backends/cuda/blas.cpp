#include "backends/cuda/blas.h"

#include <cublas_v2.h>

#include "base/error.h"

namespace inferrel::cuda {
namespace {

void check_blas(cublasStatus_t status) {
  if (status == CUBLAS_STATUS_SUCCESS) return;
  cudaGetLastError();
  fail("cuBLAS failed: {}; a batch of {} tokens or fewer (-b) does not use it", cublasGetStatusString(status),
       kSmallBatch);
}

}  // namespace

void multiply_halves(const Step& step, const BlasShape& shape, const void* input, const void* weights, float* sums) {
  std::shared_ptr<cublasContext>& blas = step.workspace.blas;
  if (!blas) {
    cublasHandle_t handle = nullptr;
    check_blas(cublasCreate(&handle));
    blas = {handle, [](cublasHandle_t done) { outside_recordings([&] { cublasDestroy(done); }); }};
    check_blas(cublasSetStream(handle, step.stream.get()));
  }
  const float one = 1;
  const float zero = 0;
  const auto [rows, groups, inputs, outputs] = shape;
  check_blas(cublasGemmStridedBatchedEx(blas.get(), CUBLAS_OP_T, CUBLAS_OP_N, outputs, rows, inputs, &one, weights,
                                        CUDA_R_16F, inputs, int64_t{outputs} * inputs, input, CUDA_R_16F,
                                        groups * inputs, inputs, &zero, sums, CUDA_R_32F, groups * outputs, outputs,
                                        groups, CUBLAS_COMPUTE_32F, CUBLAS_GEMM_DEFAULT));
}

}  // namespace inferrel::cuda
