// Stands in for rocprofiler-register, which is not packaged. It says which tables reach it.
#include <cstdint>
#include <cstdio>

extern "C" int rocprofiler_register_library_api_table(const char* name, uint32_t (*)(), uint32_t, void**,
                                                      uint64_t count, void*) {
  std::printf("registered %s=%d\n", name, static_cast<int>(count));
  return 1;
}
