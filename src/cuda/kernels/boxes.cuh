// From a detector's table to its objects. BestClass spreads over the GPU and leaves one score for each box, so that
// the one CTA of Suppress has little to read, and no counter has to be cleared between runs.
#pragma once

#include "element.cuh"
#include "pipeline.h"

namespace planish::cuda {

// The fields of one box.
struct BoxRow {
  const float* first;
  int step;

  PLANISH_DEVICE BoxRow(const TableParams& table, int picture, int box)
      : first(global<float>(table.values) + picture * table.picture_stride + box * table.box_stride),
        step(table.field_stride) {}
  PLANISH_DEVICE float operator[](int field) const { return first[field * step]; }
};

// Positive scores order as their bits do. Of equal ones, the lower number has the greater key.
PLANISH_DEVICE u64 score_key(float score, u32 number) { return u64{__float_as_uint(score)} << 32 | ~number; }
PLANISH_DEVICE float score_in(u64 key) { return __uint_as_float(u32(key >> 32)); }
PLANISH_DEVICE u32 number_in(u64 key) { return ~u32(key); }

// Adjacent lanes share a box's classes. A box of low objectness costs one load.
template <class Config>
struct BestClass {
  using Params = BestClassParams;
  static constexpr int kThreads = kBestClassThreads, kCtasPerSm = 4;
  static constexpr int kInFlight = 10;  // Loads of a lane: all of COCO's classes at once.

  PLANISH_DEVICE static void run(const Params& p, Turn turn) {
    const TableParams& table = p.table;
    const int index = blockIdx.x * (kThreads / kLanesPerBox) + threadIdx.x / kLanesPerBox;
    const int lane = threadIdx.x % kLanesPerBox;
    u32 picture = min(index, p.total - 1);
    const int box = p.boxes.peel(picture);
    const BoxRow row(table, picture, box);
    begin_turn(turn);

    u64 best = 0;
    const float factor = table.scoring == Scoring::kClasses ? 1 : row[4];
    if (table.scoring == Scoring::kListed) {
      const float class_id = row[5];
      if (factor > p.least && class_id >= 0 && class_id < float(1 << 24)) best = score_key(factor, u32(class_id));
    } else if (table.scoring == Scoring::kClasses || factor > p.least) {
      const float* scores = row.first + (table.first_extra - table.class_count) * row.step;
#pragma unroll 1
      for (int first = lane; first < table.class_count; first += kInFlight * kLanesPerBox) {
        float loaded[kInFlight];
#pragma unroll
        for (int i = 0; i < kInFlight; ++i) {
          const int c = first + i * kLanesPerBox;
          loaded[i] = load_if(c < table.class_count, scores + i64{c} * row.step);
        }
#pragma unroll
        for (int i = 0; i < kInFlight; ++i)
          if (const float score = factor * loaded[i]; score > p.least)
            best = max(best, score_key(score, first + i * kLanesPerBox));
      }
    }
#pragma unroll
    for (int lanes = kLanesPerBox / 2; lanes > 0; lanes /= 2) best = max(best, __shfl_xor_sync(~0u, best, lanes));
    if (lane != 0 || index >= p.total) return;
    const bool passes = best != 0 && fabsf(row[0] + row[1] + row[2] + row[3] + score_in(best)) < infinity();
    global<float>(table.scores)[index] = passes ? score_in(best) : 0;
    global<int>(table.classes)[index] = passes ? number_in(best) : 0;
  }
};

// A CTA takes a picture, in rounds: it gathers the best candidates that are left, up to one for each thread, sorts
// them by counting, and settles them a warp at a time. At the usual thresholds one round is all.
template <class Config>
struct Suppress {
  using Params = SuppressParams;
  using Entry = SuppressEntry;
  static constexpr int kThreads = kSuppressThreads, kCtasPerSm = 1;
  static constexpr bool kOriented = Config::kOriented;

  const Params& p;
  SuppressRoom& room = *shared_memory<SuppressRoom>();
  const int picture = blockIdx.x;
  const float* scores = global<float>(p.table.scores) + picture * p.table.boxes;
  const int* classes = global<int>(p.table.classes) + picture * p.table.boxes;
  const int fields = 6 + p.extras;
  float* rows = global<float>(p.rows) + picture * p.capacity * fields;
  int* numbers = global<int>(p.numbers) + picture * p.capacity;

  PLANISH_DEVICE explicit Suppress(const Params& params) : p(params) {}

  PLANISH_DEVICE float threshold(int class_id, int which, float otherwise) const {
    return u32(class_id) < u32(p.threshold_count) ? global<float>(p.thresholds)[2 * class_id + which] : otherwise;
  }
  PLANISH_DEVICE int box_of(u64 key) const {
    return p.every_class ? number_in(key) / p.table.class_count : number_in(key);
  }
  PLANISH_DEVICE int class_of(u64 key) const {
    return p.every_class ? number_in(key) % p.table.class_count : classes[number_in(key)];
  }

  // Calls visit(key) for each candidate of a box whose best class scores `best`.
  template <class Visit>
  PLANISH_DEVICE void for_candidates(int box, float best, Visit visit) const {
    const BoxRow row(p.table, picture, box);
    const int count = p.every_class ? p.table.class_count : 1;
    const float factor = p.every_class && p.table.scoring == Scoring::kObjectness ? row[4] : 1;
#pragma unroll 1
    for (int c = 0; c < count; ++c) {
      const float score = p.every_class ? factor * row[p.table.first_extra - count + c] : best;
      const u64 key = score_key(score, box * count + c);
      const float least = p.threshold_count > 0 ? threshold(class_of(key), 0, p.confidence) : p.confidence;
      if (score <= best && score > least) visit(key);
    }
  }

  PLANISH_DEVICE void corners_of(const BoxRow& row, float* corners) const {
#pragma unroll
    for (int axis = 0; axis < 2; ++axis) {
      const float a = row[axis], b = row[axis + 2];
      corners[axis] = p.table.centred ? a - b / 2 : a;
      corners[axis + 2] = p.table.centred ? a + b / 2 : b;
    }
  }

  PLANISH_DEVICE Entry entry_of(int box, int class_id, u64 key) const {
    const BoxRow row(p.table, picture, box);
    Entry entry{{}, class_id, key};
    float* s = entry.shape;
    corners_of(row, s);
    if constexpr (kOriented) {
      const float along = (s[2] - s[0]) * (s[2] - s[0]) / 12, across = (s[3] - s[1]) * (s[3] - s[1]) / 12;
      float sin, cos;
      sincospif(row[p.table.first_extra] * 0.318309886f, &sin, &cos);
      s[0] = (s[0] + s[2]) / 2;
      s[1] = (s[1] + s[3]) / 2;
      s[2] = along * cos * cos + across * sin * sin;
      s[3] = along * sin * sin + across * cos * cos;
      s[4] = (along - across) * cos * sin;
    }
    return entry;
  }

  // Upright boxes use no fused multiply-add, so that an IoU at its threshold falls as in the reference.
  PLANISH_DEVICE static float iou(const float* a, const float* b) {
    if constexpr (kOriented) {
      constexpr float kTiny = 1e-7f;
      const float x = a[0] - b[0], y = a[1] - b[1], xx = a[2] + b[2], yy = a[3] + b[3], xy = a[4] + b[4];
      const float determinant = xx * yy - xy * xy, apart = xx * y * y + yy * x * x - 2 * xy * x * y;
      const float spread = 4 * sqrtf(fmaxf(a[2] * a[3] - a[4] * a[4], 0) * fmaxf(b[2] * b[3] - b[4] * b[4], 0));
      const float distance = apart / (determinant + kTiny) / 4 + logf(determinant / (spread + kTiny) + kTiny) / 2;
      return distance != distance ? 0 : 1 - sqrtf(1 - expf(-fminf(fmaxf(distance, kTiny), 100)) + kTiny);
    } else {
      const auto area = [](float width, float height) { return __fmul_rn(fmaxf(width, 0), fmaxf(height, 0)); };
      const float shared = area(fminf(a[2], b[2]) - fmaxf(a[0], b[0]), fminf(a[3], b[3]) - fmaxf(a[1], b[1]));
      return shared > 0 ? __fdiv_rn(shared, area(a[2] - a[0], a[3] - a[1]) + area(b[2] - b[0], b[3] - b[1]) - shared)
                        : 0;
    }
  }

  PLANISH_DEVICE bool suppresses(const Entry& better, const Entry& own, float most) const {
    return (p.agnostic || better.class_id == own.class_id) && iou(better.shape, own.shape) > most;
  }

  // Counts the keys in [low, high), in all and in bins of 2^shift, and keeps them if there is room.
  PLANISH_DEVICE int gather(u64 low, u64 high, int shift) const {
    __syncthreads();
    if (threadIdx.x < kSuppressBins) room.bins[threadIdx.x] = 0;
    if (threadIdx.x == 0) room.count = 0;
    __syncthreads();
#pragma unroll 1
    for (int first = threadIdx.x; first < p.table.boxes; first += 32 * kThreads) {
      float loaded[32];
#pragma unroll
      for (int i = 0; i < 32; ++i)
        loaded[i] = load_if(first + i * kThreads < p.table.boxes, scores + first + i * kThreads);
      u32 passing = 0;
#pragma unroll
      for (int i = 0; i < 32; ++i) passing |= u32(loaded[i] > 0 && loaded[i] >= score_in(low)) << i;
#pragma unroll 1
      for (; passing != 0; passing &= passing - 1) {
        const int box = first + (__ffs(passing) - 1) * kThreads;
        for_candidates(box, scores[box], [&](u64 key) {
          if (key < low || key >= high) return;
          const int slot = atomicAdd(&room.count, 1);
          if (slot < kThreads) room.keys[slot] = key;
          atomicAdd(&room.bins[(key - low) >> shift], 1);
        });
      }
    }
    __syncthreads();
    return room.count;
  }

  // Gathers the best keys below `high`, and sets `low` to a bound of those: 0 if no others are left.
  PLANISH_DEVICE int gather_best(u64& low, u64 high) const {
    int count = 0;
    low = 0;
    // Each pass but the last two narrows the range by 7 bits or more.
#pragma unroll 1
    for (int pass = 0; pass < 16; ++pass) {
      const int shift = max(56 - __clzll(high - 1 - low), 0);
      count = gather(low, high, shift);
      if (count <= kThreads) break;
      int bin = kSuppressBins - 1, taken = 0;
#pragma unroll 1
      for (; bin > 0 && taken + room.bins[bin] <= kThreads; --bin) taken += room.bins[bin];
      // The bins above this one fit. If they are empty, this one is split.
      const u64 above = low + (u64(bin + 1) << shift);
      if (taken == 0) high = min(high, above);
      low = taken > 0 ? above : low + (u64(bin) << shift);
    }
    return count;
  }

  // Against the rounds before, which took the keys from `high` on and kept `kept`.
  PLANISH_DEVICE bool survives_earlier(const Entry& own, float most, u64 high, int kept) const {
    bool alive = true;
    if constexpr (kOriented) {
#pragma unroll 1
      for (int box = 0; box < p.table.boxes; ++box) {
        if (!(scores[box] > 0 && scores[box] >= score_in(high))) continue;
        for_candidates(box, scores[box], [&](u64 key) {
          if (alive && key >= high) alive = !suppresses(entry_of(box, class_of(key), key), own, most);
        });
      }
    } else {
#pragma unroll 1
      for (int i = 0; i < kept; ++i) {
        const int class_id = int(rows[i * fields + 5]);
        if (alive && (p.agnostic || class_id == own.class_id))
          alive = !suppresses(entry_of(numbers[i], class_id, 0), own, most);
      }
    }
    return alive;
  }

  // Returns this thread's place among the results, or -1, and adds the round's survivors to `kept`.
  PLANISH_DEVICE int settle(const Entry& own, float most, bool alive, int count, int& kept) const {
    const int warp = threadIdx.x / 32, lane = threadIdx.x % 32;
    const bool any_overlap_counts = p.iou < 1 || p.threshold_count > 0;
    int place = -1;
#pragma unroll 1
    for (int turn = 0; 32 * turn < count && kept < p.capacity; ++turn) {
      const Entry* block = room.sorted + 32 * turn;
      if (warp == turn) {
        u32 pending = __ballot_sync(~0u, any_overlap_counts && (kOriented ? threadIdx.x < count : alive));
#pragma unroll 1
        while (pending != 0) {
          const int first = __ffs(pending) - 1;
          if (alive && lane > first) alive = !suppresses(block[first], own, most);
          pending &= (pending - 1) & __ballot_sync(~0u, kOriented || alive);
        }
        const u32 survivors = __ballot_sync(~0u, alive);
        if (lane == 0) room.survivors[turn] = survivors;
        if (alive) place = kept + __popc(survivors & ((1u << lane) - 1));
      }
      __syncthreads();
      const u32 survivors = room.survivors[turn];
      kept += __popc(survivors);
      if (warp <= turn || !any_overlap_counts) continue;
#pragma unroll 1
      for (u32 rest = kOriented ? ~0u : survivors; rest != 0 && alive; rest &= rest - 1)
        alive = !suppresses(block[__ffs(rest) - 1], own, most);
    }
    return place < p.capacity ? place : -1;
  }

  PLANISH_DEVICE void write(u64 key, int class_id, int place) const {
    const auto to_picture = [&](float value, int axis) {
      const AxisFitting fitting = global<AxisFitting>(p.fittings)[2 * picture + axis];
      const float gain = float(fitting.picture) / float(max(fitting.scaled, 1));
      const float position = (value * (axis == 0 ? p.unit[0] : p.unit[1]) - float(fitting.offset)) * gain;
      return kOriented ? position : fminf(fmaxf(position, 0), float(fitting.picture));
    };
    const BoxRow row(p.table, picture, box_of(key));
    float corners[4];
    corners_of(row, corners);
#pragma unroll
    for (int i = 0; i < 4; ++i) corners[i] = to_picture(corners[i], i % 2);
    float* result = rows + place * fields;
#pragma unroll
    for (int i = 0; i < 4; ++i) result[i] = corners[i];
    result[4] = score_in(key);
    result[5] = float(class_id);
    numbers[place] = box_of(key);
#pragma unroll 1
    for (int i = 0; i < p.extras; ++i) {
      const int axis = p.point_size > 0 ? i % p.point_size : 2;
      const float value = row[p.table.first_extra + i];
      result[6 + i] = axis < 2 ? to_picture(value, axis) : value;
    }
  }

  PLANISH_DEVICE void select() const {
    int kept = 0, left = p.candidates;
    u64 high = score_key(infinity(), 0) + 1;
#pragma unroll 1
    while (high != 0 && kept < p.capacity && left > 0) {
      u64 low;
      const int gathered = gather_best(low, high), count = min(gathered, left);
      if (threadIdx.x < gathered) {
        const u64 key = room.keys[threadIdx.x];
        const Entry entry = entry_of(box_of(key), class_of(key), key);
        int rank = 0;
#pragma unroll 8
        for (int other = 0; other < gathered; ++other) rank += room.keys[other] > key;
        room.sorted[rank] = entry;
      }
      __syncthreads();

      bool alive = threadIdx.x < count;
      const Entry own = alive ? room.sorted[threadIdx.x] : Entry{};
      const float wanted = threshold(own.class_id, 1, p.iou), most = wanted < 1 ? wanted : infinity();
      if (alive && kept > 0 && wanted < 1) alive = survives_earlier(own, most, high, kept);
      const int place = settle(own, most, alive, count, kept);
      if (place >= 0) write(own.key, own.class_id, place);
      left -= count;
      high = low;
    }
    kept = min(kept, p.capacity);
    for (int i = kept * fields + threadIdx.x; i < p.capacity * fields; i += kThreads) rows[i] = 0;
    for (int i = kept + threadIdx.x; i < p.capacity; i += kThreads) numbers[i] = 0;
    if (threadIdx.x == 0) global<int>(p.counts)[picture] = kept;
  }

  PLANISH_DEVICE static void run(const Params& p, Turn turn) {
    begin_turn(turn);
    Suppress(p).select();
  }
};

}  // namespace planish::cuda
