// Cumulate, NonZero, TopK and Nms: ops in which each result depends on a whole line. A CTA takes one line.
#pragma once

#include "element.cuh"
#include "selection.h"

namespace planish::cuda {

// The consecutive elements of a line that this thread takes, where their order matters.
struct Share {
  int first, end;

  PLANISH_DEVICE explicit Share(int extent) {
    const i64 size = (i64{extent} + kSelectionThreads - 1) / kSelectionThreads;
    first = int(min(threadIdx.x * size, i64{extent}));
    end = int(min(first + size, i64{extent}));
  }
};

// The combination of `value` over the threads before this one. Afterwards room[t] has that through thread t.
template <class T, class Combine>
PLANISH_DEVICE T scan_threads(T value, T neutral, T* room, Combine combine) {
  room[threadIdx.x] = value;
  __syncthreads();
  for (int step = 1; step < kSelectionThreads; step *= 2) {
    if (threadIdx.x >= step) value = combine(room[threadIdx.x - step], value);
    __syncthreads();
    room[threadIdx.x] = value;
    __syncthreads();
  }
  return threadIdx.x > 0 ? room[threadIdx.x - 1] : neutral;
}

PLANISH_DEVICE int count_before(int own, int* room) {
  return scan_threads(own, 0, room, [](int a, int b) { return a + b; });
}

// An unsigned number in the order of x. NaN is the largest, and the two zeros are equal.
template <class T>
PLANISH_DEVICE auto sort_key(T x) {
  using Key = If<(sizeof(T) > 4), u64, u32>;
  constexpr Key kSign = Key{1} << (8 * sizeof(Key) - 1);
  if constexpr (kReal<T>) {
    Key bits;
    if constexpr (kSame<T, float>) {
      bits = __float_as_uint(x);
    } else {
      bits = __double_as_longlong(x);
    }
    return Key(x != x ? ~Key{0} : x == 0 ? kSign : x < 0 ? ~bits : bits | kSign);
  } else {
    return Key(T(-1) < T(0) ? Key(x) ^ kSign : Key(x));
  }
}

// Shared memory: a Sum for each thread.
template <class Config>
struct Cumulate {
  using Params = SelectionParams;
  using Sum = typename Config::Sum;
  using Output = typename Config::Output;
  static constexpr int kThreads = kSelectionThreads, kCtasPerSm = 1;

  PLANISH_DEVICE static void run(const Params& p, Turn turn) {
    const i64 start = i64{blockIdx.x / p.stride} * p.extent * p.stride + blockIdx.x % p.stride;
    const auto at = [&](int i) { return start + i64{i} * p.stride; };
    const auto read = [&](int i) { return Sum(widen(global<typename Config::Input>(p.inputs[0])[at(i)])); };
    const auto combine = [&](Sum a, Sum b) { return p.flag ? a * b : a + b; };
    const Sum neutral = p.flag ? 1 : 0;
    const Share share(p.extent);
    begin_turn(turn);
    Sum sum = neutral;
    for (int i = share.first; i < share.end; ++i) sum = combine(sum, read(i));
    sum = scan_threads(sum, neutral, shared_memory<Sum>(), combine);
    for (int i = share.first; i < share.end; ++i) {
      sum = combine(sum, read(i));
      global<Output>(p.outputs[0])[at(i)] = convert<Output>(sum);
    }
  }
};

// Shared memory: an int for each thread.
template <class Config>
struct NonZero {
  using Params = SelectionParams;
  static constexpr int kThreads = kSelectionThreads, kCtasPerSm = 1;

  PLANISH_DEVICE static void run(const Params& p, Turn turn) {
    const u8* flags = global<u8>(p.inputs[0]) + i64{blockIdx.x} * p.extent;
    i64* positions = global<i64>(p.outputs[0]) + i64{blockIdx.x} * p.extent;
    int* room = shared_memory<int>();
    const Share share(p.extent);
    begin_turn(turn);
    int own = 0;
    for (int i = share.first; i < share.end; ++i) own += flags[i] != 0;
    int next = count_before(own, room);
    for (int i = share.first; i < share.end; ++i)
      if (flags[i] != 0) positions[next++] = i;
    const int total = room[kThreads - 1];
    for (int i = total + threadIdx.x; i < p.extent; i += kThreads) positions[i] = 0;
    if (threadIdx.x == 0) global<i64>(p.outputs[1])[blockIdx.x] = total;
  }
};

// Finds the k-th key a byte at a time, gathers the k elements up to it, and orders those by counting.
// Shared memory: k keys in 8 bytes each, k indices, an int for each thread, and the bins.
template <class Config>
struct TopK {
  using Params = SelectionParams;
  using Output = typename Config::Output;
  static constexpr int kThreads = kSelectionThreads, kCtasPerSm = 1;

  PLANISH_DEVICE static void run(const Params& p, Turn turn) {
    const auto* line = global<typename Config::Input>(p.inputs[0]) + i64{blockIdx.x} * p.extent;
    using Key = decltype(sort_key(widen(*line)));
    const auto key_of = [&](int i) { return p.flag ? Key(~sort_key(widen(line[i]))) : sort_key(widen(line[i])); };
    Key* keys = shared_memory<Key>();
    int* indices = shared_memory<int>() + 2 * p.kept;
    int* room = indices + p.kept;
    int* bins = room + kThreads;
    begin_turn(turn);

    // The smallest keys win. `last` becomes the k-th, and `ties` how many winners have that very key.
    Key last = 0;
    int ties = p.kept;
    for (int shift = 8 * sizeof(Key) - 8; shift >= 0; shift -= 8) {
      if (threadIdx.x < kRadixBins) bins[threadIdx.x] = 0;
      __syncthreads();
      for (int i = threadIdx.x; i < p.extent; i += kThreads)
        if (const Key rest = (key_of(i) ^ last) >> shift; rest < kRadixBins) atomicAdd(&bins[rest], 1);
      __syncthreads();
      int bin = 0;
#pragma unroll 1  // Without this and the bound, NVRTC 13.0 never returns.
      for (; bin < kRadixBins - 1 && bins[bin] < ties; ++bin) ties -= bins[bin];
      last |= Key(bin) << shift;
      __syncthreads();
    }

    const Share share(p.extent);
    int own_better = 0, own_ties = 0;
    for (int i = share.first; i < share.end; ++i) {
      own_better += key_of(i) < last;
      own_ties += key_of(i) == last;
    }
    int next_better = count_before(own_better, room);
    __syncthreads();
    int next_tie = p.kept - ties + count_before(own_ties, room);
    for (int i = share.first; i < share.end; ++i) {
      const Key key = key_of(i);
      const int slot = key < last ? next_better++ : key == last ? next_tie++ : p.kept;
      if (slot >= p.kept) continue;
      keys[slot] = key;
      indices[slot] = i;
    }
    __syncthreads();

    // Equal keys already lie in the order of their indices.
    for (int slot = threadIdx.x; slot < p.kept; slot += kThreads) {
      const Key key = keys[slot];
      i64 place = i64{blockIdx.x} * p.kept;
      for (int other = 0; other < p.kept; ++other) place += keys[other] < key || (keys[other] == key && other < slot);
      global<Output>(p.outputs[0])[place] = convert<Output>(widen(line[indices[slot]]));
      global<i64>(p.outputs[1])[place] = indices[slot];
    }
  }
};

// For any k: an element's place is the number of those that beat it. A CTA ranks 32 elements, one for each lane, and
// its warps share out the rivals. Shared memory: an int for each lane.
template <class Config>
struct TopKByRank {
  using Params = SelectionParams;
  using Output = typename Config::Output;
  static constexpr int kThreads = kSelectionThreads, kCtasPerSm = 1;

  PLANISH_DEVICE static void run(const Params& p, Turn turn) {
    const int ctas = divide_up(p.extent, 32), lane = threadIdx.x % 32, own = blockIdx.x % ctas * 32 + lane;
    const i64 row = blockIdx.x / ctas;
    const auto* line = global<typename Config::Input>(p.inputs[0]) + row * p.extent;
    using Key = decltype(sort_key(widen(*line)));
    const Key flip = p.flag ? ~Key{0} : Key{0};
    // Past the end is the worst key, and a later index, so that it beats nothing.
    const auto key_of = [&](int i) {
      const Key key = sort_key(widen(line[min(i, p.extent - 1)])) ^ flip;
      return i < p.extent ? key : ~Key{0};
    };
    int* ranks = shared_memory<int>();
    if (threadIdx.x < 32) ranks[lane] = 0;
    __syncthreads();
    begin_turn(turn);

    const Key key = key_of(own);
    int rank = 0;
#pragma unroll 1
    for (int first = threadIdx.x - lane; first < p.extent; first += kThreads) {
      const Key loaded = key_of(first + lane);
#pragma unroll
      for (int i = 0; i < 32; ++i) {
        const Key rival = __shfl_sync(~0u, loaded, i);
        rank += int(rival < key) | (int(rival == key) & int(first + i < own));
      }
    }
    atomicAdd(&ranks[lane], rank);
    __syncthreads();
    if (threadIdx.x >= 32 || own >= p.extent || ranks[lane] >= p.kept) return;
    global<Output>(p.outputs[0])[row * p.kept + ranks[lane]] = convert<Output>(widen(line[own]));
    global<i64>(p.outputs[1])[row * p.kept + ranks[lane]] = own;
  }
};

// Each round drops what the box kept last suppresses, and keeps the best of the rest. Thread t has boxes t,
// t + kThreads, and so on. Shared memory: a u64 for each warp, then each thread's bits of the boxes that remain.
template <class Config>
struct Nms {
  using Params = SelectionParams;
  static constexpr int kThreads = kSelectionThreads, kCtasPerSm = 1, kWarps = kThreads / 32;
  static constexpr u64 kNone = ~u64{0};

  struct Box {
    float low[2], high[2];
  };

  PLANISH_DEVICE static Box box_at(const Params& p, i64 index) {
    const auto* corners = global<typename Config::Boxes>(p.inputs[0]) + 4 * index;
    Box box;
    for (int axis = 0; axis < 2; ++axis) {
      const float a = widen(corners[axis]), b = widen(corners[axis + 2]);
      box.low[axis] = fminf(a, b);
      box.high[axis] = fmaxf(a, b);
    }
    return box;
  }

  // With no fused multiply-add, so that an IoU at its threshold falls as in the reference.
  PLANISH_DEVICE static float iou(const Params& p, const Box& a, const Box& b) {
    float area_a = 1, area_b = 1, overlap = 1;
    for (int axis = 0; axis < 2; ++axis) {
      const float shared = fminf(a.high[axis], b.high[axis]) - fmaxf(a.low[axis], b.low[axis]);
      if (shared < 0) return 0;
      overlap = __fmul_rn(overlap, shared + p.overlap_margin);
      area_a = __fmul_rn(area_a, a.high[axis] - a.low[axis] + p.box_margin);
      area_b = __fmul_rn(area_b, b.high[axis] - b.low[axis] + p.box_margin);
    }
    return overlap > 0 ? __fdiv_rn(overlap, area_a + area_b - overlap) : 0;
  }

  PLANISH_DEVICE static u64 least_of_all(u64 value) {
    u64* room = shared_memory<u64>();
    for (int lanes = 16; lanes > 0; lanes /= 2) value = min(value, __shfl_xor_sync(~0u, value, lanes));
    if (threadIdx.x % 32 == 0) room[threadIdx.x / 32] = value;
    __syncthreads();
    for (int warp = 0; warp < kWarps; ++warp) value = min(value, room[warp]);
    __syncthreads();
    return value;
  }

  PLANISH_DEVICE static void run(const Params& p, Turn turn) {
    const i64 image = i64{blockIdx.x / p.classes} * p.extent;
    const auto* scores = global<typename Config::Scores>(p.inputs[1]) + i64{blockIdx.x} * p.extent;
    i64* kept = global<i64>(p.outputs[0]) + i64{blockIdx.x} * p.kept;
    u32* remaining = shared_memory<u32>() + 2 * kWarps + threadIdx.x;
    const int words = divide_up(p.extent, 32 * kThreads);
    const auto box_of = [](int word, int bit) { return (32 * word + bit) * kThreads + int(threadIdx.x); };
    const auto above = [&](float value, float threshold) { return p.flag ? value >= threshold : value > threshold; };
    const auto label_of = [&](int box) { return p.inputs[4] != 0 ? global<i64>(p.inputs[4])[image + box] : 0; };
    begin_turn(turn);
    const float least_score = *global<float>(p.inputs[2]), most_iou = *global<float>(p.inputs[3]);

    for (int word = 0; word < words; ++word) {
      u32 bits = 0;
      for (int bit = 0; bit < 32 && box_of(word, bit) < p.extent; ++bit)
        bits |= u32(above(widen(scores[box_of(word, bit)]), least_score)) << bit;
      remaining[word * kThreads] = bits;
    }

    int count = 0;
    for (int last = -1; count < p.kept; ++count) {
      const Box last_box = box_at(p, image + max(last, 0));
      const i64 last_label = label_of(max(last, 0));
      u64 best = kNone;
      for (int word = 0; word < words; ++word) {
        for (u32 bits = remaining[word * kThreads]; bits != 0; bits &= bits - 1) {
          const int bit = __ffs(bits) - 1, box = box_of(word, bit);
          if (box == last ||
              (last >= 0 && label_of(box) == last_label && above(iou(p, last_box, box_at(p, image + box)), most_iou))) {
            remaining[word * kThreads] &= ~(1u << bit);
          } else {
            best = min(best, u64{~sort_key(widen(scores[box]))} << 32 | u32(box));
          }
        }
      }
      best = least_of_all(best);
      if (best == kNone) break;
      last = int(u32(best));
      if (threadIdx.x == 0) kept[count] = last;
    }
    for (int i = count + threadIdx.x; i < p.kept; i += kThreads) kept[i] = -1;
    if (threadIdx.x == 0) global<i64>(p.outputs[1])[blockIdx.x] = count;
  }
};

}  // namespace planish::cuda
