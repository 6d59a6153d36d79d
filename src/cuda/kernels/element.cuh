// What every kernel needs: its entry point, element types, and vectors of them in global memory.
#pragma once

#include "base.h"

// Lower than the real one where a GPU stands in for an older kind.
#ifndef PLANISH_ARCH
#define PLANISH_ARCH __CUDA_ARCH__
#endif

#define PLANISH_DEVICE __device__ __forceinline__

// A tensor map must stay in parameter space.
#if PLANISH_ARCH == 900 && __CUDACC_VER_MAJOR__ >= 12
#define PLANISH_GRID_CONSTANT __grid_constant__
#else
#define PLANISH_GRID_CONSTANT
#endif

// The kernel is a class with Params, kThreads, kCtasPerSm (which bounds its registers) and run().
#define PLANISH_KERNEL(Kernel, attributes)                                                      \
  extern "C" __global__ void attributes __launch_bounds__(Kernel::kThreads, Kernel::kCtasPerSm) \
      planish_kernel(const Turn turn, const PLANISH_GRID_CONSTANT Kernel::Params params) {      \
    if (turn.release_early) launch_dependents();                                                \
    Kernel::run(params, turn);                                                                  \
    end_turn(turn);                                                                             \
  }

namespace planish::cuda {

// ---- Programmatic dependent launch ----

PLANISH_DEVICE void launch_dependents() {
#if PLANISH_ARCH >= 900
  asm volatile("griddepcontrol.launch_dependents;");
#endif
}

PLANISH_DEVICE void wait_for_previous_grid() {
#if PLANISH_ARCH >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}

// Until it has called this, a thread writes nothing to global memory and reads only weights. It then releases the next
// kernel, which sets itself up and loads its weights while this one computes. Doing that any sooner everywhere lets
// idle CTAs take the SMs' room, and costs YOLOv5s 11% on an H200.
PLANISH_DEVICE void begin_turn(Turn turn) {
  if (turn.independent) {
    // What the wait would have done besides: L1 may hold lines from before the last kernels that ended.
#if PLANISH_ARCH >= 900 && __CUDACC_VER_MAJOR__ >= 13
    asm volatile("fence.acquire.gpu;" ::: "memory");
#else
    __threadfence();
#endif
  } else {
    wait_for_previous_grid();
  }
  launch_dependents();
}

// The next kernel waits only for this one, which therefore must not end before those that it overtook.
PLANISH_DEVICE void end_turn(Turn turn) {
  if (turn.independent && threadIdx.x == 0 && blockIdx.x + 1 == gridDim.x && blockIdx.y + 1 == gridDim.y)
    wait_for_previous_grid();
}

// ---- Types ----

template <class A, class B>
constexpr bool kSame = false;
template <class A>
constexpr bool kSame<A, A> = true;

template <bool kCondition, class A, class B>
struct Choice {
  using Type = A;
};
template <class A, class B>
struct Choice<false, A, B> {
  using Type = B;
};
template <bool kCondition, class A, class B>
using If = typename Choice<kCondition, A, B>::Type;

template <class... Members>
struct List {};

struct Half {
  u16 bits;
};
struct BFloat16 {
  u16 bits;
};

template <class T>
constexpr bool kNarrow = kSame<T, Half> || kSame<T, BFloat16>;
template <class T>
constexpr bool kByte = kSame<T, u8> || kSame<T, i8>;
template <class T>
constexpr bool kReal = kSame<T, float> || kSame<T, double>;
// What arithmetic on a stored type is done in.
template <class T>
using Computed = If<kNarrow<T>, float, T>;

PLANISH_DEVICE float infinity() { return __uint_as_float(0x7f800000); }

template <class T>
PLANISH_DEVICE Computed<T> widen(T x) {
  if constexpr (kSame<T, Half>) {
    float wide;
    asm("cvt.f32.f16 %0, %1;" : "=f"(wide) : "h"(x.bits));
    return wide;
  } else if constexpr (kSame<T, BFloat16>) {
    return __uint_as_float(u32(x.bits) << 16);
  } else {
    return x;
  }
}

// As the host's convert() does it. `x` is of a computed type.
template <class To, class From>
PLANISH_DEVICE To convert(From x) {
  if constexpr (kSame<To, Half>) {
    Half narrow;
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(narrow.bits) : "f"(float(x)));
    return narrow;
  } else if constexpr (kSame<To, BFloat16>) {
    const u32 word = __float_as_uint(float(x));
    return {u16(((word & 0x7fffffff) > 0x7f800000 ? word | 0x400000 : word + 0x7fff + (word >> 16 & 1)) >> 16)};
  } else if constexpr (kReal<From> && !kReal<To> && !kSame<To, bool>) {
    return x != x ? To(0) : To(If<kSame<To, u64>, u64, i64>(x));  // The hardware saturates.
  } else {
    return To(x);
  }
}

template <class T>
PLANISH_DEVICE u32 pack_pair(float low, float high) {
#if PLANISH_ARCH >= 800
  u32 packed;
  if constexpr (kSame<T, Half>) {
    asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(packed) : "f"(high), "f"(low));
  } else {
    asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(packed) : "f"(high), "f"(low));
  }
  return packed;
#else
  return u32(convert<T>(high).bits) << 16 | convert<T>(low).bits;
#endif
}

// ---- Memory ----

template <class T>
PLANISH_DEVICE T* global(u64 address) {
  return static_cast<T*>(__cvta_global_to_generic(address));
}

template <class T>
PLANISH_DEVICE T* shared_memory() {
  extern __shared__ __align__(1024) char dynamic_shared[];
  return reinterpret_cast<T*>(dynamic_shared);
}

// A float of any of the three kinds, or zero. Dozens of branches around plain loads can take NVRTC minutes.
template <class T>
PLANISH_DEVICE T load_if(bool valid, const T* from) {
  T value = {};
  const u64 address = __cvta_generic_to_global(from);
  if constexpr (kNarrow<T>) {
    asm volatile("{.reg .pred p; setp.ne.u32 p, %2, 0; @p ld.global.u16 %0, [%1];}"
                 : "+h"(value.bits)
                 : "l"(address), "r"(u32(valid)));
  } else {
    asm volatile("{.reg .pred p; setp.ne.u32 p, %2, 0; @p ld.global.f32 %0, [%1];}"
                 : "+f"(value)
                 : "l"(address), "r"(u32(valid)));
  }
  return value;
}

// A float this large has whole numbers in its lowest bits. That converts bytes four times as fast as cvt does.
constexpr float kWhole = 0x1p23F;

// Adjacent bytes or floats of any of the three kinds, 4 or 8 bytes or a multiple of 16, as they lie in memory. Loads
// and stores are predicated rather than branched around, so that the compiler can interleave the work on several
// vectors.
template <class T, int kCount>
struct Vector {
  static constexpr int kWords = kCount * sizeof(T) / 4;
  static_assert(kWords == 1 || kWords == 2 || kWords % 4 == 0);
  static constexpr u32 kSigns = kSame<T, i8> ? 0x80808080 : 0;
  u32 words[kWords];

  PLANISH_DEVICE static Vector of(const float (&values)[kCount]) {
    static_assert(!kByte<T>);
    Vector vector;
#pragma unroll
    for (int i = 0; i < kWords; ++i) {
      if constexpr (kNarrow<T>) {
        vector.words[i] = pack_pair<T>(values[2 * i], values[2 * i + 1]);
      } else {
        vector.words[i] = __float_as_uint(values[i]);
      }
    }
    return vector;
  }

  PLANISH_DEVICE float operator[](int i) const {
    if constexpr (kNarrow<T>) {
      u16 halves[2];
      asm("mov.b32 {%0, %1}, %2;" : "=h"(halves[0]), "=h"(halves[1]) : "r"(words[i / 2]));
      return widen(T{halves[i % 2]});
    } else if constexpr (kByte<T>) {
      const u32 whole = __byte_perm(words[i / 4] ^ kSigns, __float_as_uint(kWhole), 0x7650 + i % 4);
      return __uint_as_float(whole) - (kWhole + kSigns % 256);
    } else {
      return __uint_as_float(words[i]);
    }
  }

  // Unless `valid`, each word is `fill`.
  PLANISH_DEVICE static Vector load(u64 address, bool valid, u32 fill = 0) {
    Vector vector;
    u32* w = vector.words;
#pragma unroll
    for (int i = 0; i < kWords; ++i) w[i] = fill;
    if constexpr (kWords == 1) {
      asm volatile("{.reg .pred p; setp.ne.u32 p, %2, 0; @p ld.global.u32 %0, [%1];}"
                   : "+r"(w[0])
                   : "l"(address), "r"(u32(valid)));
    } else if constexpr (kWords == 2) {
      asm volatile("{.reg .pred p; setp.ne.u32 p, %3, 0; @p ld.global.v2.u32 {%0, %1}, [%2];}"
                   : "+r"(w[0]), "+r"(w[1])
                   : "l"(address), "r"(u32(valid)));
    } else {
#pragma unroll
      for (int i = 0; i < kWords; i += 4)
        asm volatile("{.reg .pred p; setp.ne.u32 p, %5, 0; @p ld.global.v4.u32 {%0, %1, %2, %3}, [%4];}"
                     : "+r"(w[i]), "+r"(w[i + 1]), "+r"(w[i + 2]), "+r"(w[i + 3])
                     : "l"(address + 4 * i), "r"(u32(valid)));
    }
    return vector;
  }

  PLANISH_DEVICE void store(u64 address, bool valid) const {
    const u32* w = words;
    if constexpr (kWords == 1) {
      asm volatile("{.reg .pred p; setp.ne.u32 p, %2, 0; @p st.global.u32 [%1], %0;}" ::"r"(w[0]), "l"(address),
                   "r"(u32(valid)));
    } else if constexpr (kWords == 2) {
      asm volatile("{.reg .pred p; setp.ne.u32 p, %3, 0; @p st.global.v2.u32 [%2], {%0, %1};}" ::"r"(w[0]), "r"(w[1]),
                   "l"(address), "r"(u32(valid)));
    } else {
#pragma unroll
      for (int i = 0; i < kWords; i += 4)
        asm volatile("{.reg .pred p; setp.ne.u32 p, %5, 0; @p st.global.v4.u32 [%4], {%0, %1, %2, %3};}" ::"r"(w[i]),
                     "r"(w[i + 1]), "r"(w[i + 2]), "r"(w[i + 3]), "l"(address + 4 * i), "r"(u32(valid)));
    }
  }
};

}  // namespace planish::cuda
