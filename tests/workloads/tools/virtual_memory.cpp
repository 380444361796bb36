// Stands in for the runtime's virtual memory, which needs more of a driver than the simulator has.
#include <cstdint>

namespace {

int create(uint64_t, uint64_t, int, uint64_t, uint64_t* handle) {
  *handle = 0xABC000;
  return 0;
}

int release(uint64_t) { return 0; }

}  // namespace

// A table has two words before its slots. These are the places in ROCm 6.1 and later.
extern "C" bool OnLoad(void*** root, uint64_t, uint64_t, const char* const*) {
  void** amd_table = root[2 + 1];
  amd_table[2 + 57] = reinterpret_cast<void*>(&create);
  amd_table[2 + 58] = reinterpret_cast<void*>(&release);
  return true;
}
