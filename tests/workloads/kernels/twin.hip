// The size of basic.hip's code object, so that its kernels land on the addresses that those left.
extern "C" __attribute__((global)) void gamma() {}
extern "C" __attribute__((global)) void zeta() {}
