// Preloaded, it makes the runtime skip every tool.
#include <cstdlib>

__attribute__((constructor)) static void forget_tools() { unsetenv("HSA_TOOLS_LIB"); }
