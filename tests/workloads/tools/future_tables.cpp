// Hands the library that TRACER names a root table of a version that no runtime has yet.
#include <dlfcn.h>

#include <cstdint>
#include <cstdlib>

extern "C" bool OnLoad() {
  const uint32_t root[] = {99, 16, 0, 0};
  void* tracer = dlopen(std::getenv("TRACER"), RTLD_LAZY);
  if (!tracer) std::abort();
  return reinterpret_cast<bool (*)(const void*)>(dlsym(tracer, "OnLoad"))(root);
}
