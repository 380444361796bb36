// A 5 MB code object with 500 kernels, like one of a math library's, and a kernel with a 4 KB name.
#define KERNEL(name) \
  extern "C" __attribute__((global)) void name() {}
#define LOW(each, stem) each(stem##0) each(stem##1) each(stem##2) each(stem##3) each(stem##4)
#define HIGH(each, stem) each(stem##5) each(stem##6) each(stem##7) each(stem##8) each(stem##9)
#define TEN(stem) LOW(KERNEL, stem) HIGH(KERNEL, stem)
// A macro does not expand within itself, so the tens cannot use LOW and HIGH.
#define LOW_TENS(stem) TEN(stem##0) TEN(stem##1) TEN(stem##2) TEN(stem##3) TEN(stem##4)
#define HIGH_TENS(stem) TEN(stem##5) TEN(stem##6) TEN(stem##7) TEN(stem##8) TEN(stem##9)
#define HUNDRED(stem) LOW_TENS(stem) HIGH_TENS(stem)
HUNDRED(kernel_0)
HUNDRED(kernel_1)
HUNDRED(kernel_2)
HUNDRED(kernel_3)
HUNDRED(kernel_4)

#define JOIN(half) half##half
#define TWICE(half) JOIN(half)
#define TIMES_16(part) TWICE(TWICE(TWICE(TWICE(part))))
KERNEL(TIMES_16(TIMES_16(TIMES_16(k))))

__attribute__((device)) char weights[4'500'000] = {1};
