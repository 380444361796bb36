// Kernels with the instructions at which the simulator puts its waves.

extern "C" __attribute__((global)) void stray(int* data) {
  int value = data[__builtin_amdgcn_workitem_id_x()];  // the stray read
  data[0] = value * 3;
}

__attribute__((device, always_inline)) inline void require(bool holds) {
  if (!holds) __builtin_trap();
}

// It has LDS and private memory.
extern "C" __attribute__((global)) void give_up(int* data) {
  __attribute__((shared)) volatile int tile[100];
  volatile int stack[16];
  stack[data[0]] = tile[data[1]];
  require(data[2] != 0);
  data[3] = 1;
}

extern "C" __attribute__((global)) void poll(volatile int* flag) {
  while (*flag == 0) __builtin_amdgcn_s_sleep(1);
}
