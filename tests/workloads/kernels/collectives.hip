extern "C" __attribute__((global)) void layer() {}
extern "C" __attribute__((global)) void slow_layer() {}

// One short name, for which the simulator can be given two durations.
__attribute__((global)) void ncclKernel(int) {}
__attribute__((global)) void ncclKernel(float) {}
