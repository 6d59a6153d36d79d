// The end of every convolution: applies the fused expression to adjacent channels of a pixel, and stores them.
//
// Config has kWidth, the number of those channels; Operands and Parts, lists of slots; apply(); kBounded, unless every
// channel that the kernel computes belongs to the one part; and kRagged, if the last vector is not whole. With kRows,
// row_epilogue.cuh takes over.
#pragma once

#include "row_epilogue.cuh"

namespace planish::cuda {

// What tensor cores add products of T up in.
template <class T>
using SumOf = If<kByte<T>, int, float>;

// What turns the sums of four adjacent channels into results. pack_bias() makes an array of these.
template <class Sum>
struct alignas(16) Biases {
  float values[4];

  PLANISH_DEVICE float added_to(float sum, int channel) const { return sum + values[channel % 4]; }
};

template <>
struct alignas(16) Biases<int> {
  float values[4], scales[4];

  PLANISH_DEVICE float added_to(float sum, int channel) const {
    return fmaf(sum, scales[channel % 4], values[channel % 4]);
  }
};

// Four results as a word of bytes. A multiply-add saturates for nothing, but lets 256 through: that carries into bit
// 15, which prmt then spreads over the byte.
PLANISH_DEVICE u32 quantized(const float* results, const Rounding& rounding) {
  const auto whole = [&](int i) {
    return __float_as_uint(fmaf(__saturatef(fmaf(results[i], rounding.gain, rounding.shift)), 256, kWhole + 0x7f00));
  };
  const u32 low = __byte_perm(whole(0), whole(1), 0x5410), high = __byte_perm(whole(2), whole(3), 0x5410);
  u32 carries;
  asm("prmt.b32 %0, %1, %2, 0xfdb9;" : "=r"(carries) : "r"(low), "r"(high));
  return (__byte_perm(low, high, 0x6420) | carries) ^ rounding.flips;
}

template <class Config, class = typename Config::Operands, class = typename Config::Parts>
class PixelEpilogue;

template <class Config, class... Operands, class... Parts>
class PixelEpilogue<Config, List<Operands...>, List<Parts...>> {
 public:
  static constexpr int kWidth = Config::kWidth;
  using Loaded = Fragments<kWidth, Operands...>;

  // Loads the operands that are vectors. Others would take too many registers to hold for long.
  PLANISH_DEVICE static Loaded prefetch(const EpilogueParams& p, Pixel pixel, int channel) {
    Loaded loaded;
    (load<Operands, true>(loaded, p, pixel, channel), ...);
    return loaded;
  }

  // ptxas would hoist the widening of prefetched operands above the main loop, which then stalls on their loads.
  // This makes them depend on one of its results.
  PLANISH_DEVICE static void hold_until(const EpilogueParams& p, Loaded& loaded, float result) {
    (loaded.template of<Operands>().flip(__float_as_uint(result) & p.zero), ...);
  }

  template <class Sum>
  PLANISH_DEVICE static void finish(const EpilogueParams& p, Pixel pixel, int channel, const Sum (&sums)[kWidth],
                                    Loaded loaded) {
    (load<Operands, false>(loaded, p, pixel, channel), ...);
    Sum results[kWidth];
#pragma unroll
    for (int i = 0; i < kWidth; ++i) results[i] = Config::apply(sums[i], loaded.template of<Operands>()[i]...);
    (store<typename Parts::Type>(p.parts[Parts::kIndex], pixel, channel, results), ...);
  }

 private:
  template <class Operand, bool kVectors>
  PLANISH_DEVICE static void load(Loaded& loaded, const EpilogueParams& p, Pixel pixel, int channel) {
    constexpr i64 kBytes = sizeof(typename Operand::Type);
    const Image& image = p.operands[Operand::kIndex];
    const int valid = !pixel.valid ? 0 : Config::kBounded ? p.channels - channel : kWidth;
    if constexpr (Operand::kVector && kVectors) {
      const u64 address = image.address + u64(pixel.index) * u32(image.x * kBytes) + channel * kBytes;
      loaded.template of<Operand>().load(address, 1, valid);
    } else if constexpr (!Operand::kVector && !kVectors) {
      const Position at(p, pixel.index);
      const i64 offset = at.x * image.x + at.y * image.y + at.z * image.z + at.n * image.n + channel * image.channel;
      loaded.template of<Operand>().load(image.address + offset * kBytes, image.channel, valid);
    }
  }

  template <class T, class Sum>
  PLANISH_DEVICE static void store(const Part& part, Pixel pixel, int channel, const Sum (&results)[kWidth]) {
    const u64 address = part.address + u64(pixel.index) * part.pitch + channel * i64(sizeof(T));
    const bool reached = pixel.valid && (sizeof...(Parts) == 1 || channel >= part.first);
    const bool whole = !Config::kBounded || channel + kWidth <= part.end;
    const auto element = [&](int i) {
      if constexpr (kByte<T>) {
        const float alone[] = {float(results[i]), 0, 0, 0};
        return T(quantized(alone, part.rounding));
      }
      return convert<T>(results[i]);
    };
    if constexpr (kWidth > 1 && kByte<T>) {
      Vector<T, kWidth> bytes;
#pragma unroll
      for (int i = 0; i < kWidth / 4; ++i) bytes.words[i] = quantized(results + 4 * i, part.rounding);
      bytes.store(address, reached && whole);
    } else if constexpr (kWidth > 1) {
      Vector<T, kWidth>::of(results).store(address, reached && whole);
    } else if (reached && whole) {
      *global<T>(address) = element(0);
    }
    if constexpr (Config::kRagged) {
#pragma unroll
      for (int i = 0; i < kWidth - 1; ++i)
        if (reached && !whole && channel + i < part.end) global<T>(address)[i] = element(i);
    }
  }
};

template <class Config>
using Epilogue = If<Config::kRows, RowEpilogue<Config>, PixelEpilogue<Config>>;

}  // namespace planish::cuda
