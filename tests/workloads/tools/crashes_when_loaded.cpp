// Stands in for a library with a fatal bug.
#include <cstdlib>

__attribute__((constructor)) static void crash() { std::abort(); }
