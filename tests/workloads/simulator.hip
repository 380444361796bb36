// Checks that HIP's own copy and fill kernels have their effect on the simulated GPU.
#include <hip/hip_runtime.h>

#include <algorithm>
#include <cstring>

#include "workload.h"

// Device memory, and what it should hold.
struct Buffer {
  static constexpr size_t SIZE = 1 << 20;
  std::vector<uint8_t> expected;
  uint8_t* device;

  explicit Buffer(unsigned seed) : expected(pattern(SIZE, seed)) {
    OK(hipMalloc(&device, SIZE));
    OK(hipMemcpy(device, expected.data(), SIZE, hipMemcpyHostToDevice));
  }

  bool is_right() const {
    std::vector<uint8_t> actual(SIZE);
    OK(hipMemcpy(actual.data(), device, SIZE, hipMemcpyDeviceToHost));
    return actual == expected;
  }
};

SCENARIO(copies) {
  Buffer from(1);
  for (size_t offset : {0, 3, 4, 16}) {
    for (size_t size : {1, 4, 19, 4096, 700'001}) {
      Buffer to(2);
      OK(hipMemcpy(to.device + offset, from.device + offset * 2, size, hipMemcpyDeviceToDevice));
      std::memcpy(&to.expected[offset], &from.expected[offset * 2], size);
      CHECK(to.is_right());
    }
    Buffer to(3);
    OK(hipMemcpy2D(to.device + offset, 256, from.device + 32, 512, 96 + offset, 50, hipMemcpyDeviceToDevice));
    for (size_t row = 0; row < 50; row++) {
      std::memcpy(&to.expected[offset + row * 256], &from.expected[32 + row * 512], 96 + offset);
    }
    CHECK(to.is_right());
  }
}

SCENARIO(fills) {
  Buffer buffer(1);
  for (size_t offset : {0, 3, 16}) {
    // HIP 5.2 miscounts, and faults, on a fill that ends before the next multiple of 8.
    for (size_t size : {700'001, 4096, 19, 6}) {
      OK(hipMemset(buffer.device + offset, offset + size, size));
      std::memset(&buffer.expected[offset], offset + size, size);
      CHECK(buffer.is_right());
    }
  }
  OK(hipMemsetD32(buffer.device + 8, 0x04030201, 1001));
  for (size_t at = 0; at < 4004; at++) buffer.expected[8 + at] = 1 + at % 4;
  OK(hipMemset2D(buffer.device + 8192, 256, 0xab, 100, 30));
  for (size_t row = 0; row < 30; row++) std::memset(&buffer.expected[8192 + row * 256], 0xab, 100);
  CHECK(buffer.is_right());
}

// One stream waits for a value that another writes.
SCENARIO(stream_values) {
  hipStream_t waiter, writer;
  OK(hipStreamCreate(&waiter));
  OK(hipStreamCreate(&writer));
  void* value;
  OK(hipExtMallocWithFlags(&value, 8, hipMallocSignalMemory));
  *static_cast<uint64_t*>(value) = 0;
  OK(hipStreamWaitValue64(waiter, value, 7, hipStreamWaitValueEq, UINT64_MAX));
  usleep(50'000);
  CHECK(hipStreamQuery(waiter) == hipErrorNotReady);
  OK(hipStreamWriteValue64(writer, value, 7, 0));
  OK(hipStreamSynchronize(waiter));
}
