// The spellings of wgmma for each width. An instruction names every register of its sums, so macros list them.
// CUTLASS has the same wrappers, but its header alone would double a kernel's compile time.
#pragma once

#include "scalar_types.h"

namespace ingot_device {

template <int N>
struct Wgmma;

// clang-format off
#define INGOT_NAMES_16 "%0, %1, %2, %3, %4, %5, %6, %7"
#define INGOT_NAMES_32 INGOT_NAMES_16 ", %8, %9, %10, %11, %12, %13, %14, %15"
#define INGOT_NAMES_64 INGOT_NAMES_32 \
  ", %16, %17, %18, %19, %20, %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31"
#define INGOT_NAMES_96 INGOT_NAMES_64 \
  ", %32, %33, %34, %35, %36, %37, %38, %39, %40, %41, %42, %43, %44, %45, %46, %47"
#define INGOT_NAMES_128 INGOT_NAMES_96 \
  ", %48, %49, %50, %51, %52, %53, %54, %55, %56, %57, %58, %59, %60, %61, %62, %63"
#define INGOT_NAMES_160 INGOT_NAMES_128 \
  ", %64, %65, %66, %67, %68, %69, %70, %71, %72, %73, %74, %75, %76, %77, %78, %79"
#define INGOT_NAMES_192 INGOT_NAMES_160 \
  ", %80, %81, %82, %83, %84, %85, %86, %87, %88, %89, %90, %91, %92, %93, %94, %95"
#define INGOT_NAMES_224 INGOT_NAMES_192 \
  ", %96, %97, %98, %99, %100, %101, %102, %103, %104, %105, %106, %107, %108, %109, %110, %111"
#define INGOT_NAMES_256 INGOT_NAMES_224 \
  ", %112, %113, %114, %115, %116, %117, %118, %119, %120, %121, %122, %123, %124, %125, %126, %127"
// clang-format on

#define INGOT_EIGHT_SUMS(KIND, I)                                                                               \
  KIND(sums[I]), KIND(sums[I + 1]), KIND(sums[I + 2]), KIND(sums[I + 3]), KIND(sums[I + 4]), KIND(sums[I + 5]), \
      KIND(sums[I + 6]), KIND(sums[I + 7])
#define INGOT_SUMS_16(KIND) INGOT_EIGHT_SUMS(KIND, 0)
#define INGOT_SUMS_32(KIND) INGOT_SUMS_16(KIND), INGOT_EIGHT_SUMS(KIND, 8)
#define INGOT_SUMS_64(KIND) INGOT_SUMS_32(KIND), INGOT_EIGHT_SUMS(KIND, 16), INGOT_EIGHT_SUMS(KIND, 24)
#define INGOT_SUMS_96(KIND) INGOT_SUMS_64(KIND), INGOT_EIGHT_SUMS(KIND, 32), INGOT_EIGHT_SUMS(KIND, 40)
#define INGOT_SUMS_128(KIND) INGOT_SUMS_96(KIND), INGOT_EIGHT_SUMS(KIND, 48), INGOT_EIGHT_SUMS(KIND, 56)
#define INGOT_SUMS_160(KIND) INGOT_SUMS_128(KIND), INGOT_EIGHT_SUMS(KIND, 64), INGOT_EIGHT_SUMS(KIND, 72)
#define INGOT_SUMS_192(KIND) INGOT_SUMS_160(KIND), INGOT_EIGHT_SUMS(KIND, 80), INGOT_EIGHT_SUMS(KIND, 88)
#define INGOT_SUMS_224(KIND) INGOT_SUMS_192(KIND), INGOT_EIGHT_SUMS(KIND, 96), INGOT_EIGHT_SUMS(KIND, 104)
#define INGOT_SUMS_256(KIND) INGOT_SUMS_224(KIND), INGOT_EIGHT_SUMS(KIND, 112), INGOT_EIGHT_SUMS(KIND, 120)

// The first input says whether to accumulate.
#define INGOT_ISSUE(N, KIND, FIRST, FORM, OPERANDS, ...)                                                  \
  asm volatile("{ .reg .pred p; setp.ne.b32 p, %" #FIRST ", 0; wgmma.mma_async.sync.aligned.m64n" #N FORM \
               " {" INGOT_NAMES_##N "}, " OPERANDS "; }"                                                  \
               : INGOT_SUMS_##N(KIND)                                                                     \
               : "r"(int{accumulate}), __VA_ARGS__)
#define INGOT_FROM_SHARED(N, KIND, I0, I1, I2, FORM, REST) \
  INGOT_ISSUE(N, KIND, I0, FORM, "%" #I1 ", %" #I2 ", p" REST, "l"(a), "l"(b))
#define INGOT_FROM_REGISTERS(N, I0, I1, I2, I3, I4, I5, FORM, REST)                                             \
  INGOT_ISSUE(N, "+f", I0, FORM, "{%" #I1 ", %" #I2 ", %" #I3 ", %" #I4 "}, %" #I5 ", p, 1, 1" REST, "r"(a[0]), \
              "r"(a[1]), "r"(a[2]), "r"(a[3]), "l"(b), "n"(Transposed))

// I0 to I6 are the numbers of the operands after the sums.
#define INGOT_WIDTH(N, I0, I1, I2, I3, I4, I5, I6)                                                                   \
  template <>                                                                                                        \
  struct Wgmma<N> {                                                                                                  \
    template <class T, class Sum>                                                                                    \
    static INGOT_DEVICE void from_shared(Sum* sums, uint64_t a, uint64_t b, bool accumulate) {                       \
      if constexpr (kSame<T, f16>) INGOT_FROM_SHARED(N, "+f", I0, I1, I2, "k16.f32.f16.f16", ", 1, 1, 0, 0");        \
      if constexpr (kSame<T, bf16>) INGOT_FROM_SHARED(N, "+f", I0, I1, I2, "k16.f32.bf16.bf16", ", 1, 1, 0, 0");     \
      if constexpr (kSame<T, float>) INGOT_FROM_SHARED(N, "+f", I0, I1, I2, "k8.f32.tf32.tf32", ", 1, 1");           \
      if constexpr (kSame<T, f8e4m3>) INGOT_FROM_SHARED(N, "+f", I0, I1, I2, "k32.f32.e4m3.e4m3", ", 1, 1");         \
      if constexpr (kSame<T, i8>) INGOT_FROM_SHARED(N, "+r", I0, I1, I2, "k32.s32.s8.s8", "");                       \
    }                                                                                                                \
    template <class T, int Transposed>                                                                               \
    static INGOT_DEVICE void from_registers(float* sums, const uint32_t (&a)[4], uint64_t b, bool accumulate) {      \
      if constexpr (kSame<T, f16>) INGOT_FROM_REGISTERS(N, I0, I1, I2, I3, I4, I5, "k16.f32.f16.f16", ", %" #I6);    \
      if constexpr (kSame<T, bf16>) INGOT_FROM_REGISTERS(N, I0, I1, I2, I3, I4, I5, "k16.f32.bf16.bf16", ", %" #I6); \
      if constexpr (kSame<T, float>) INGOT_FROM_REGISTERS(N, I0, I1, I2, I3, I4, I5, "k8.f32.tf32.tf32", "");        \
    }                                                                                                                \
  };

// A kernel names the widths that it uses, since all of them would add a tenth to its compile time.
#define INGOT_WGMMA_16 INGOT_WIDTH(16, 8, 9, 10, 11, 12, 13, 14)
#define INGOT_WGMMA_32 INGOT_WIDTH(32, 16, 17, 18, 19, 20, 21, 22)
#define INGOT_WGMMA_64 INGOT_WIDTH(64, 32, 33, 34, 35, 36, 37, 38)
#define INGOT_WGMMA_96 INGOT_WIDTH(96, 48, 49, 50, 51, 52, 53, 54)
#define INGOT_WGMMA_128 INGOT_WIDTH(128, 64, 65, 66, 67, 68, 69, 70)
#define INGOT_WGMMA_160 INGOT_WIDTH(160, 80, 81, 82, 83, 84, 85, 86)
#define INGOT_WGMMA_192 INGOT_WIDTH(192, 96, 97, 98, 99, 100, 101, 102)
#define INGOT_WGMMA_224 INGOT_WIDTH(224, 112, 113, 114, 115, 116, 117, 118)
#define INGOT_WGMMA_256 INGOT_WIDTH(256, 128, 129, 130, 131, 132, 133, 134)

}  // namespace ingot_device
