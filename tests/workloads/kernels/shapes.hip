// Kernels whose use of registers and memory is known from their source.

namespace physics {
template <class T, int N>
__attribute__((global)) void advance(T*, int) {}
template __attribute__((global)) void advance<float, 3>(float*, int);
}  // namespace physics

// 40 vector, 8 accumulation and over 64 scalar registers.
extern "C" __attribute__((global)) void registers() { asm volatile("" ::: "v39", "a7", "s70"); }

extern "C" __attribute__((global)) void lds_3000(int at) {
  __attribute__((shared)) volatile char tile[3000];
  tile[at] = 1;
}

extern "C" __attribute__((global)) void scratch(int at) {
  volatile int stack[64];
  stack[at] = stack[at + 1];
}
