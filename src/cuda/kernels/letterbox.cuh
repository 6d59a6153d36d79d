// Letterbox. A CTA takes a tile of one frame. Each thread has a column of it, and every fourth row.
#pragma once

#include "element.cuh"
#include "pipeline.h"

namespace planish::cuda {

template <class Config>
struct Letterbox {
  using Params = LetterboxParams;
  using Output = typename Config::Output;
  static constexpr int kThreads = kLetterboxThreads, kCtasPerSm = 4;
  static constexpr int kRowStep = kThreads / kLetterboxColumns, kPixels = kLetterboxRows / kRowStep;

  // As in ir/framing.h. Outside the picture it is that of its nearest edge, so that loads need no branch.
  struct Tap {
    int first, second, first_weight, second_weight;
    bool inside;

    PLANISH_DEVICE static Tap at(int position, const AxisFitting& axis) {
      const i64 index = i64{position} - axis.offset;
      const float centre = __fdiv_rn(float((2 * index + 1) * axis.stored - axis.scaled), 2 * float(axis.scaled));
      const float low = floorf(centre), fraction = centre - low;
      const auto within = [&](float place) { return min(max(int(place), 0), axis.stored - 1); };
      return {within(low), within(low + 1), __float2int_rn((1 - fraction) * 2048), __float2int_rn(fraction * 2048),
              index >= 0 && index < axis.scaled};
    }
    PLANISH_DEVICE int across(int left, int right) const { return (left * first_weight + right * second_weight) >> 4; }
    PLANISH_DEVICE int down(int upper, int lower) const {
      return ((upper * first_weight >> 16) + (lower * second_weight >> 16) + 2) >> 2;
    }
  };

  struct Pixel {
    int channels[3];
  };
  struct Picture {
    const u8* bytes;
    AxisFitting x, y;
  };

  template <bool kNv12>
  PLANISH_DEVICE static Pixel read(const Params& p, const Picture& picture, int x, int y) {
    const u32 width = picture.x.stored;
    if constexpr (kNv12) {
      const u8* chroma = picture.bytes + (u64(picture.y.stored + y / 2) * width + (x & ~1));
      const int luma = max(picture.bytes[u64(y) * width + x] - 16, 0) * p.yuv_weights[0] + (1 << 19);
      const int u = chroma[0] - 128, v = chroma[1] - 128;
      const auto channel = [&](int colour) { return min(max((luma + colour) >> 20, 0), 255); };
      return {{channel(p.yuv_weights[1] * v), channel(p.yuv_weights[2] * u + p.yuv_weights[3] * v),
               channel(p.yuv_weights[4] * u)}};
    } else {
      const u8* pixel = picture.bytes + (u64(y) * width + x) * 3;
      return {{pixel[0], pixel[1], pixel[2]}};
    }
  }

  // Replaces the padding where the picture is. All loads come before any store, so they are in flight together.
  template <bool kNv12, bool kScaled>
  PLANISH_DEVICE static void sample(const Params& p, const Picture& picture, int x, int y,
                                    float (&values)[kPixels][3]) {
    const Tap column = Tap::at(x, picture.x);
#pragma unroll
    for (int i = 0; i < kPixels; ++i) {
      const Tap row = Tap::at(y + i * kRowStep, picture.y);
      Pixel pixel = read<kNv12>(p, picture, column.first, row.first);
      if constexpr (kScaled) {
        const Pixel beside = read<kNv12>(p, picture, column.second, row.first);
        const Pixel below = read<kNv12>(p, picture, column.first, row.second);
        const Pixel opposite = read<kNv12>(p, picture, column.second, row.second);
#pragma unroll
        for (int c = 0; c < 3; ++c)
          pixel.channels[c] = row.down(column.across(pixel.channels[c], beside.channels[c]),
                                       column.across(below.channels[c], opposite.channels[c]));
      }
#pragma unroll
      for (int c = 0; c < 3; ++c) values[i][c] = column.inside && row.inside ? float(pixel.channels[c]) : p.pad;
    }
  }

  PLANISH_DEVICE static bool touches(const AxisFitting& axis, int first, int count) {
    return axis.stored > 0 && axis.scaled > 0 && first + count > axis.offset && first < i64{axis.offset} + axis.scaled;
  }

  PLANISH_DEVICE static void run(const Params& p, Turn turn) {
    u32 item = blockIdx.x;
    const int left = p.tile_columns.peel(item) * kLetterboxColumns, top = p.tile_rows.peel(item) * kLetterboxRows;
    const int x = left + threadIdx.x % kLetterboxColumns, y = top + threadIdx.x / kLetterboxColumns;
    begin_turn(turn);
    const AxisFitting* fitting = global<AxisFitting>(p.fittings) + 2 * item;
    const Picture picture{global<u8>(p.pictures) + item * p.room, fitting[0], fitting[1]};
    const i64 area = i64{picture.x.stored} * picture.y.stored;
    const bool held = p.nv12 ? (picture.x.stored | picture.y.stored) % 2 == 0 && area + area / 2 <= p.room
                             : area <= p.room && 3 * area <= p.room;

    float values[kPixels][3];
    if (!held || !touches(picture.x, left, kLetterboxColumns) || !touches(picture.y, top, kLetterboxRows)) {
#pragma unroll
      for (int i = 0; i < 3 * kPixels; ++i) values[i / 3][i % 3] = p.pad;
    } else if (p.nv12) {
      sample<true, true>(p, picture, x, y, values);
    } else if (picture.x.stored != picture.x.scaled || picture.y.stored != picture.y.scaled) {
      sample<false, true>(p, picture, x, y, values);
    } else {
      sample<false, false>(p, picture, x, y, values);
    }

    Output* result = global<Output>(p.result);
#pragma unroll
    for (int i = 0; i < kPixels; ++i) {
      const int row = y + i * kRowStep;
#pragma unroll
      for (int c = 0; c < 3; ++c) {
        const float value = p.swap ? values[i][2 - c] : values[i][c];
        if (x < p.width && row < p.height)
          result[((3 * item + c) * p.height + row) * p.width + x] = convert<Output>((value - p.mean[c]) * p.scale[c]);
      }
    }
  }
};

}  // namespace planish::cuda
