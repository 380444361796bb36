extern "C" __attribute__((global)) void alpha() {}
extern "C" __attribute__((global)) void beta() {}
