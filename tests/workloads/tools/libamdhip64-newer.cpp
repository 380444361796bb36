// A HIP with a function that no release has yet, whose frames may therefore be larger.
#include <cstdint>
#include <cstdlib>

extern "C" const char* hipApiName(uint32_t operation) {
  if (operation == 365) return "hipChooseDeviceR0600";
  return operation > 406 ? "hipFromTheFuture" : "unknown";
}

extern "C" void hipRegisterTracerCallback(void*) { std::abort(); }
