// What the HIP workloads share.
#pragma once

#include <hip/hip_runtime.h>

#include "workload.h"

struct Stream {
  hipStream_t handle;

  Stream() { OK(hipStreamCreateWithFlags(&handle, hipStreamNonBlocking)); }
  Stream(const Stream&) = delete;
  ~Stream() { OK(hipStreamDestroy(handle)); }
  operator hipStream_t() const { return handle; }
};
