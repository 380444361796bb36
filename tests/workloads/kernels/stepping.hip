// Kernels for the simulator to run instruction by instruction.

#define KERNEL extern "C" __attribute__((global)) void
#define ITEM (128 * __builtin_amdgcn_workgroup_id_x() + __builtin_amdgcn_workitem_id_x())
#define WAIT_FOR(flag)                                                                 \
  while (__builtin_amdgcn_readfirstlane(__atomic_load_n(flag, __ATOMIC_RELAXED)) == 0) \
  __builtin_amdgcn_s_sleep(1)

__attribute__((device, noinline)) unsigned mix(unsigned sum, unsigned round) {
  return sum * 3 + round;  // the called function
}

KERNEL gated(int* gate, unsigned* results) {
  unsigned sum = ITEM;
  WAIT_FOR(gate);  // the gate
#pragma nounroll
  for (unsigned round = 0; round < 3; ++round) sum = mix(sum, round);  // the rounds
  results[ITEM] = sum;
}

// Only each workgroup's first wave waits at the gate.
KERNEL meet(int* gate, unsigned* results) {
  __attribute__((shared)) unsigned tile[128];
  unsigned own = __builtin_amdgcn_workitem_id_x();
  tile[own] = own;
  if (__builtin_amdgcn_readfirstlane(own) == 0) WAIT_FOR(gate);
  asm volatile("s_waitcnt lgkmcnt(0)\ns_barrier" ::: "memory");  // the barrier
  results[ITEM] = tile[127 - own];
}

#define TRAP(name, id)                        \
  KERNEL name(int* gate, unsigned* results) { \
    WAIT_FOR(gate);                           \
    asm volatile("s_trap " #id);              \
    results[ITEM] = 1;                        \
  }

TRAP(breaks, 1)
TRAP(aborts, 2)
TRAP(debugs, 3)
TRAP(traps, 7)
