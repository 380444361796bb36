// A HIP kernel whose grid is far larger than its buffer.

#include <hip/hip_runtime.h>

#include "workload.h"

__global__ void scale(float* values) { values[blockIdx.x * blockDim.x + threadIdx.x] *= 2; }

SCENARIO(overrun) {
  float* values;
  OK(hipMalloc(&values, 4 << 20));
  scale<<<1 << 22, 256>>>(values);
  OK(hipDeviceSynchronize());
}
