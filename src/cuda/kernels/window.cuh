// Depthwise convolution and pooling, on channels-last tensors. Neighbouring threads take neighbouring channels.
#pragma once

#include "epilogue.cuh"

namespace planish::cuda {

// A thread's share of a 2-D window that is known at compile time: a vector of channels at kRun outputs along x, which
// share the loads of each row.
template <class Config>
class Sweep {
 public:
  using Params = WindowParams;
  static constexpr int kThreads = kWindowThreads, kCtasPerSm = 1;

 protected:
  using Input = typename Config::Input;
  using Channels = Vector<Input, Config::kWidth>;
  static constexpr int kWidth = Config::kWidth, kRun = Config::kRun, kTapsX = Config::kTapsX, kTapsY = Config::kTapsY;
  static constexpr int kSpan = (kRun - 1) * Config::kStrideX + (kTapsX - 1) * Config::kDilationX + 1;
  static constexpr int kUnrolledRows = kSpan * kTapsY <= 40 ? kTapsY : 1;

  const Params& p_;
  bool valid_;
  int channel_, x_, y_, n_;

  PLANISH_DEVICE explicit Sweep(const Params& p) : p_(p) {
    u32 index = blockIdx.x * kThreads + threadIdx.x;
    valid_ = index < p.threads;
    channel_ = p.vectors.peel(index) * kWidth;
    x_ = p.runs.peel(index) * kRun;
    y_ = p.epilogue.out_y.peel(index);
    n_ = index;
  }

  static constexpr int column_of(int output, int tap) { return output * Config::kStrideX + tap * Config::kDilationX; }
  static constexpr bool is_used(int column) {
    for (int i = 0; i < kRun * kTapsX; ++i)
      if (column_of(i / kTapsX, i % kTapsX) == column) return true;
    return false;
  }

  PLANISH_DEVICE void load_row(Channels (&row)[kSpan], int tap, u32 padding) const {
    const Geometry& g = p_.geometry;
    const Image& input = p_.input;
    const int x = x_ * Config::kStrideX - g.x.pad, y = y_ * g.y.stride - g.y.pad + tap * g.y.dilation;
    const u64 address = input.address + (n_ * input.n + y * input.y + x * input.x + channel_) * i64(sizeof(Input));
    const bool inside = valid_ && u32(y) < g.y.in;
#pragma unroll
    for (int i = 0; i < kSpan; ++i)
      if (is_used(i))
        row[i] = Channels::load(address + i * input.x * sizeof(Input), inside && u32(x + i) < g.x.in, padding);
  }

  PLANISH_DEVICE void finish(int output, const float (&sums)[kWidth]) const {
    const Geometry& g = p_.geometry;
    const Pixel pixel{u32((n_ * g.y.out + y_) * g.x.out + x_ + output), valid_ && x_ + output < g.x.out};
    using End = Epilogue<Config>;
    End::finish(p_.epilogue, pixel, channel_, sums, End::prefetch(p_.epilogue, pixel, channel_));
  }
};

template <class Config>
struct Depthwise : Sweep<Config> {
  using Base = Sweep<Config>;
  using Base::Base;
  using Base::kRun, Base::kSpan, Base::kTapsX, Base::kTapsY, Base::kWidth;
  using typename Base::Channels;

  PLANISH_DEVICE static void run(const WindowParams& p, Turn turn) {
    const Depthwise sweep(p);
    const auto weight_of = [&](int tap) {
      return Channels::load(p.weights + (tap * p.geometry.channels + sweep.channel_) * sizeof(typename Base::Input),
                            true);
    };
    // A small filter is loaded while the previous kernel ends.
    constexpr bool kEarly = kTapsX * kTapsY <= 9 && Base::kUnrolledRows == kTapsY;
    Channels weights[kEarly ? kTapsX * kTapsY : 1];
#pragma unroll
    for (int tap = 0; kEarly && tap < kTapsX * kTapsY; ++tap) weights[tap] = weight_of(tap);
    const auto bias = Vector<float, kWidth>::load(p.bias + sweep.channel_ * sizeof(float), true);
    float sums[kRun][kWidth];
#pragma unroll
    for (int i = 0; i < kRun * kWidth; ++i) sums[i / kWidth][i % kWidth] = bias[i % kWidth];
    begin_turn(turn);

#pragma unroll(Base::kUnrolledRows)
    for (int y = 0; y < kTapsY; ++y) {
      Channels row[kSpan];
      sweep.load_row(row, y, 0);
#pragma unroll
      for (int x = 0; x < kTapsX; ++x) {
        const Channels weight = kEarly ? weights[y * kTapsX + x] : weight_of(y * kTapsX + x);
#pragma unroll
        for (int i = 0; i < kRun * kWidth; ++i)
          sums[i / kWidth][i % kWidth] += weight[i % kWidth] * row[Base::column_of(i / kWidth, x)][i % kWidth];
      }
    }
#pragma unroll
    for (int output = 0; output < kRun; ++output) sweep.finish(output, sums[output]);
  }
};

// The taps of output `index` that a mean divides by.
template <bool kCountPadding>
PLANISH_DEVICE int counted_taps(const WindowAxis& axis, int index) {
  const int start = index * axis.stride - axis.pad, end = axis.in + (kCountPadding ? axis.pad_after : 0);
  const auto taps_before = [&](int bound) { return min(axis.taps, divide_up(max(bound - start, 0), axis.dilation)); };
  return taps_before(end) - (kCountPadding ? 0 : taps_before(0));
}

// The largest so far, in each of a vector's channels.
template <class T, int kCount, bool = kByte<T>>
struct Largest : Vector<T, kCount> {
  using Values = Vector<T, kCount>;
  static constexpr u32 kLowest = kSame<T, Half> ? 0xfc00fc00 : kSame<T, BFloat16> ? 0xff80ff80 : 0xff800000;

  PLANISH_DEVICE static Largest of(const Values& values) { return {values}; }

  PLANISH_DEVICE void take(const Largest& other) {
    if constexpr (kNarrow<T> && PLANISH_ARCH >= 800) {
#pragma unroll
      for (int i = 0; i < Values::kWords; ++i) {
        if constexpr (kSame<T, Half>) {
          asm("max.f16x2 %0, %0, %1;" : "+r"(this->words[i]) : "r"(other.words[i]));
        } else {
          asm("max.bf16x2 %0, %0, %1;" : "+r"(this->words[i]) : "r"(other.words[i]));
        }
      }
    } else {
      float values[kCount];
#pragma unroll
      for (int c = 0; c < kCount; ++c) values[c] = fmaxf((*this)[c], other[c]);
      *this = {Values::of(values)};
    }
  }
};

// No GPU compares four bytes at once, but Hopper does two halves. A byte is the top of a half, whatever lies below it.
template <class T, int kCount>
struct Largest<T, kCount, true> {
  using Values = Vector<T, kCount>;
  static constexpr u32 kLowest = Values::kSigns;
  Values even, odd;

  PLANISH_DEVICE static Largest of(const Values& values) {
    Largest both = {values, values};
#pragma unroll
    for (u32& word : both.even.words) word <<= 8;
    return both;
  }

  PLANISH_DEVICE void take(const Largest& other) {
    const auto larger = [](u32 a, u32 b) { return kSame<T, i8> ? __vmaxs2(a, b) : __vmaxu2(a, b); };
#pragma unroll
    for (int i = 0; i < Values::kWords; ++i) {
      even.words[i] = larger(even.words[i], other.even.words[i]);
      odd.words[i] = larger(odd.words[i], other.odd.words[i]);
    }
  }

  PLANISH_DEVICE float operator[](int i) const { return i % 2 == 0 ? even[i + 1] : odd[i]; }
};

// Both poolings combine the rows first, so that neighbouring outputs share that work too.
template <class Config>
struct MaxPool : Sweep<Config> {
  using Base = Sweep<Config>;
  using Base::Base;
  using Base::kRun, Base::kSpan, Base::kWidth;
  using typename Base::Channels;
  using Best = Largest<typename Base::Input, kWidth>;

  PLANISH_DEVICE static void run(const WindowParams& p, Turn turn) {
    const MaxPool sweep(p);
    Channels lowest;
#pragma unroll
    for (u32& word : lowest.words) word = Best::kLowest;
    Best columns[kSpan];
#pragma unroll
    for (Best& column : columns) column = Best::of(lowest);
    begin_turn(turn);
#pragma unroll(Base::kUnrolledRows)
    for (int y = 0; y < Base::kTapsY; ++y) {
      Channels row[kSpan];
      sweep.load_row(row, y, Best::kLowest);
#pragma unroll
      for (int i = 0; i < kSpan; ++i)
        if (Base::is_used(i)) columns[i].take(Best::of(row[i]));
    }
#pragma unroll
    for (int output = 0; output < kRun; ++output) {
      Best largest = columns[Base::column_of(output, 0)];
#pragma unroll
      for (int x = 1; x < Base::kTapsX; ++x) largest.take(columns[Base::column_of(output, x)]);
      float results[kWidth];
#pragma unroll
      for (int c = 0; c < kWidth; ++c) results[c] = largest[c];
      sweep.finish(output, results);
    }
  }
};

template <class Config>
struct MeanPool : Sweep<Config> {
  using Base = Sweep<Config>;
  using Base::Base;
  using Base::kRun, Base::kSpan, Base::kWidth;

  PLANISH_DEVICE static void run(const WindowParams& p, Turn turn) {
    const MeanPool sweep(p);
    float columns[kSpan][kWidth] = {};
    begin_turn(turn);
#pragma unroll(Base::kUnrolledRows)
    for (int y = 0; y < Base::kTapsY; ++y) {
      typename Base::Channels row[kSpan];
      sweep.load_row(row, y, 0);
#pragma unroll
      for (int i = 0; i < kSpan * kWidth; ++i)
        if (Base::is_used(i / kWidth)) columns[i / kWidth][i % kWidth] += row[i / kWidth][i % kWidth];
    }
    const int rows = counted_taps<Config::kCountPadding>(p.geometry.y, sweep.y_);
#pragma unroll
    for (int output = 0; output < kRun; ++output) {
      const float scale = 1.0F / (rows * counted_taps<Config::kCountPadding>(p.geometry.x, sweep.x_ + output));
      float means[kWidth] = {};
#pragma unroll
      for (int i = 0; i < Base::kTapsX * kWidth; ++i)
        means[i % kWidth] += columns[Base::column_of(output, i / kWidth)][i % kWidth] * scale;
      sweep.finish(output, means);
    }
  }
};

// Any window and type, with a thread for each result.
template <class Config>
struct PlainPool {
  using Params = WindowParams;
  using Input = typename Config::Input;
  using Sum = If<kSame<Computed<Input>, float>, float, double>;
  static constexpr int kThreads = kWindowThreads, kCtasPerSm = 1;

  template <class Body>
  PLANISH_DEVICE static void for_each_tap(const WindowAxis& axis, int index, Body body) {
#pragma unroll 1
    for (int tap = 0, at = index * axis.stride - axis.pad; tap < axis.taps; ++tap, at += axis.dilation)
      if (u32(at) < axis.in) body(at);
  }

  PLANISH_DEVICE static void run(const Params& p, Turn turn) {
    begin_turn(turn);
    u32 pixel = blockIdx.x * kThreads + threadIdx.x;
    if (pixel >= p.threads) return;
    const int channel = p.vectors.peel(pixel);
    const Position at(p.epilogue, pixel);
    const Geometry& g = p.geometry;
    const Input* image = global<Input>(p.input.address) + at.n * p.input.n + channel * p.input.channel;
    Sum result = Config::kMean ? 0 : -infinity();
    for_each_tap(g.z, at.z, [&](int z) {
      for_each_tap(g.y, at.y, [&](int y) {
        Sum row = Config::kMean ? 0 : result;  // Short sums round less.
        for_each_tap(g.x, at.x, [&](int x) {
          const Sum value = widen(image[z * p.input.z + y * p.input.y + x * p.input.x]);
          row = Config::kMean ? row + value : fmax(row, value);
        });
        result = Config::kMean ? result + row : row;
      });
    });
    constexpr bool kAll = Config::kCountPadding;
    if (Config::kMean)
      result /= Sum(counted_taps<kAll>(g.x, at.x)) * counted_taps<kAll>(g.y, at.y) * counted_taps<kAll>(g.z, at.z);
    using Output = typename Config::Output;
    const Part& part = p.epilogue.parts[0];
    global<Output>(part.address + u64(pixel) * part.pitch)[channel] = convert<Output>(result);
  }
};

}  // namespace planish::cuda
