// Any expression of strided inputs: also every copy, cast and transposition.
#pragma once

#include "loop.cuh"

namespace planish::cuda {

// In the output's order. A thread takes kUnroll runs of kWidth elements along the innermost axis, whose extent and
// strides count such runs, and loads them all before it computes any. With kRows they lie in neighbouring rows, which
// spares all but one the divisions; the extent of axis 1 then counts groups of kUnroll rows. The inputs in the mask
// kSteady are the same in all of them, and are loaded once.
template <class Config, class = typename Config::Inputs>
struct Pointwise;

template <class Config, class... Inputs>
struct Pointwise<Config, List<Inputs...>> {
  using Params = PointwiseParams;
  using Output = typename Config::Output;
  using Where = Offsets<1 + sizeof...(Inputs), typename Config::Offset>;
  static constexpr int kThreads = kLoopThreads, kCtasPerSm = 1, kWidth = Config::kWidth, kUnroll = Config::kUnroll;

  PLANISH_DEVICE static void run(const Params& params, Turn turn) {
    const LoopParams& p = params.loop;
    const u32 first = blockIdx.x * kThreads * (Config::kRows ? 1 : kUnroll) + threadIdx.x;
    Where where[kUnroll];
    int valid_runs = divide_up(p.extents.count - first, kThreads);
    if constexpr (Config::kRows) {
      u32 index = first;
      const int column = p.extents.axes[0].peel(index), row = p.extents.axes[1].peel(index) * kUnroll;
      const Where outer = p.extents.rank > 2 ? Where(p, index, 2) : Where();
      valid_runs = first < p.extents.count ? params.rows - row : 0;
#pragma unroll
      for (int u = 0; u < kUnroll; ++u)
#pragma unroll
        for (int i = 0; i <= sizeof...(Inputs); ++i)
          where[u].of[i] =
              outer.of[i] + column * int(p.operands[i].strides[0]) + (row + u) * int(p.operands[i].strides[1]);
    } else {
#pragma unroll
      for (int u = 0; u < kUnroll; ++u) where[u] = Where(p, first + u * kThreads);
    }
    const auto valid = [&](int u) { return u < valid_runs; };
    begin_turn(turn);

    Fragments<kWidth, Inputs...> inputs[kUnroll];
#pragma unroll
    for (int u = 0; u < kUnroll; ++u) (load<Inputs>(p, inputs, u, where[u], valid(u)), ...);
#pragma unroll
    for (int u = 0; u < kUnroll; ++u) {
      Computed<Output> results[kWidth];
#pragma unroll
      for (int i = 0; i < kWidth; ++i) results[i] = Config::apply(inputs[u].template of<Inputs>()[i]...);
      if constexpr (kWidth > 1) {
        Vector<Output, kWidth>::of(results).store(address_at<Output>(p.operands[0], where[u].of[0]), valid(u));
      } else if (valid(u)) {
        element_at<Output>(p.operands[0], where[u].of[0]) = convert<Output>(results[0]);
      }
    }
  }

 private:
  template <class Input>
  PLANISH_DEVICE static void load(const LoopParams& p, Fragments<kWidth, Inputs...>* runs, int u, const Where& where,
                                  bool valid) {
    const Strided& operand = p.operands[Input::kIndex];
    if (u > 0 && (Config::kSteady >> (Input::kIndex - 1) & 1)) {
      runs[u].template of<Input>() = runs[0].template of<Input>();
    } else {
      runs[u].template of<Input>().load(address_at<typename Input::Type>(operand, where.of[Input::kIndex]),
                                        operand.strides[0] / kWidth, valid ? kWidth : 0);
    }
  }
};

// For inputs that run along axis 1 while the output runs along axis 0. A CTA computes a square in the inputs' order,
// and turns it in shared memory.
template <class Config, class = typename Config::Inputs>
struct Transpose;

template <class Config, class... Inputs>
struct Transpose<Config, List<Inputs...>> {
  using Params = TransposeParams;
  using Output = typename Config::Output;
  static constexpr int kThreads = kLoopThreads, kCtasPerSm = 1, kSide = kTransposeSide, kWarps = kThreads / kSide;

  PLANISH_DEVICE static void run(const Params& p, Turn turn) {
    const Strided* operands = p.loop.operands;
    u32 index = blockIdx.x;
    const u32 left = p.loop.extents.axes[0].peel(index) * kSide, top = p.loop.extents.axes[1].peel(index) * kSide;
    const Offsets<1 + sizeof...(Inputs)> corner(p.loop, index, 2);
    const auto offset = [&](int operand, u32 x, u32 y) {
      return corner.of[operand] + (left + x) * operands[operand].strides[0] + (top + y) * operands[operand].strides[1];
    };
    const auto inside = [&](u32 x, u32 y) { return left + x < p.columns && top + y < p.rows; };
    auto* square = shared_memory<Computed<Output>[kSide + 1]>();
    const u32 lane = threadIdx.x % kSide, warp = threadIdx.x / kSide;
    begin_turn(turn);

    Fragments<1, Inputs...> inputs[kSide / kWarps];
#pragma unroll
    for (int i = 0; i < kSide / kWarps; ++i)
      (inputs[i].template of<Inputs>().load(
           address_at<typename Inputs::Type>(operands[Inputs::kIndex], offset(Inputs::kIndex, warp + i * kWarps, lane)),
           0, inside(warp + i * kWarps, lane)),
       ...);
#pragma unroll
    for (int i = 0; i < kSide / kWarps; ++i)
      square[warp + i * kWarps][lane] = Config::apply(inputs[i].template of<Inputs>()[0]...);
    __syncthreads();
#pragma unroll
    for (int i = 0; i < kSide / kWarps; ++i) {
      const u32 y = warp + i * kWarps;
      if (inside(lane, y)) element_at<Output>(operands[0], offset(0, lane, y)) = convert<Output>(square[lane][y]);
    }
  }
};

}  // namespace planish::cuda
