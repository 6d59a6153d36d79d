// Reduce and Softmax. A team of kTeam threads shares the terms of each result. Its members are neighbours where the
// terms are (kAdjacent); otherwise neighbouring threads belong to neighbouring results. Either way loads coalesce.
// Where the terms are few and evenly spaced, each member loads its kHeld of them at once, and keeps them.
#pragma once

#include "loop.cuh"

namespace planish::cuda {

template <class Config>
class Team {
 public:
  using Params = ReductionParams;
  static constexpr int kThreads = Config::kThreads, kCtasPerSm = 1;

 protected:
  using Input = typename Config::Input;
  using Output = typename Config::Output;
  using Sum = typename Config::Sum;
  static constexpr int kTeam = Config::kTeam, kTeams = kThreads / kTeam, kHeld = Config::kHeld;
  static constexpr bool kAdjacent = Config::kAdjacent;

  const Params& p_;
  const u32 team_ = kAdjacent ? threadIdx.x / kTeam : threadIdx.x % kTeams;
  const u32 member_ = kAdjacent ? threadIdx.x % kTeam : threadIdx.x / kTeams;
  const bool valid_ = blockIdx.x * kTeams + team_ < p_.loop.extents.count;
  const Offsets<2> first_{p_.loop, blockIdx.x* kTeams + team_};

  const int own_terms_ = valid_ ? divide_up(p_.terms.count - member_, kTeam) : 0;
  Fragment<Slot<1, Input>, (kHeld > 0 ? kHeld : 1)> held_;

  PLANISH_DEVICE Team(const Params& p, Turn turn) : p_(p) {
    const i64 stride = p.term_strides[1].strides[0];
    begin_turn(turn);
    if constexpr (kHeld > 0)
      held_.load(address_at<Input>(p.loop.operands[1], first_.of[1] + member_ * stride), kTeam * stride, own_terms_);
  }

  // Calls body(term, offset in the output) for this member's terms, a few loads at a time.
  template <class Body>
  PLANISH_DEVICE void for_each_term(Body body) const {
#pragma unroll
    for (int i = 0; i < kHeld; ++i)
      if (i < own_terms_) body(Sum(held_[i]), (member_ + i * kTeam) * p_.term_strides[0].strides[0]);
    constexpr int kBatch = 4;
    const u32 count = valid_ && kHeld == 0 ? p_.terms.count : 0;
    for (u32 term = member_; term < count; term += kBatch * kTeam) {
      Offsets<2> where[kBatch];
      Input terms[kBatch];
#pragma unroll
      for (int i = 0; i < kBatch; ++i) {
        where[i] = Offsets<2>(p_.terms, p_.term_strides, min(term + i * kTeam, count - 1));
        terms[i] = element_at<Input>(p_.loop.operands[1], first_.of[1] + where[i].of[1]);
      }
#pragma unroll
      for (int i = 0; i < kBatch; ++i)
        if (term + i * kTeam < count) body(Sum(widen(terms[i])), where[i].of[0]);
    }
  }

  // Gives every member the combination of their values.
  template <class Combine>
  PLANISH_DEVICE Sum share(Sum value, Combine combine) const {
    constexpr int kLanes = kAdjacent ? min_of(kTeam, 32) : 1;
#pragma unroll
    for (int distance = 1; distance < kLanes; distance *= 2)
      value = combine(value, __shfl_xor_sync(~0U, value, distance));
    if constexpr (kTeam > kLanes) {
      Sum* partial = shared_memory<Sum>() + team_;
      if (member_ % kLanes == 0) partial[member_ / kLanes * kTeams] = value;
      __syncthreads();
      value = partial[0];
      for (int i = 1; i < kTeam / kLanes; ++i) value = combine(value, partial[i * kTeams]);
      __syncthreads();
    }
    return value;
  }

  PLANISH_DEVICE void write(i64 offset, Sum value) const {
    element_at<Output>(p_.loop.operands[0], first_.of[0] + offset) = convert<Output>(value);
  }
};

enum class Reduction { kSum, kMean, kMax, kMin, kProduct };

// Config::apply() is the result for no terms.
template <class Config>
struct Reduce : Team<Config> {
  using Sum = typename Config::Sum;
  using Team<Config>::Team;

  PLANISH_DEVICE static void run(const ReductionParams& p, Turn turn) {
    const Reduce team(p, turn);
    const auto combine = [](Sum a, Sum b) {
      if (Config::kKind == Reduction::kMax) return Math::max(a, b);
      if (Config::kKind == Reduction::kMin) return Math::min(a, b);
      return Config::kKind == Reduction::kProduct ? Math::mul(a, b) : Math::add(a, b);
    };
    Sum result = Config::apply();
    team.for_each_term([&](Sum term, i64) { result = combine(result, term); });
    result = team.share(result, combine);
    if constexpr (Config::kKind == Reduction::kMean) result = Math::div(result, Sum(p.terms.count));
    if (team.valid_ && team.member_ == 0) team.write(0, result);
  }
};

// Unless the row is held, the second and third passes find it in L1.
template <class Config>
struct Softmax : Team<Config> {
  using Sum = typename Config::Sum;
  using Team<Config>::Team;

  PLANISH_DEVICE static void run(const ReductionParams& p, Turn turn) {
    const Softmax team(p, turn);
    Sum largest = -infinity(), sum = 0;
    team.for_each_term([&](Sum x, i64) { largest = fmax(largest, x); });
    largest = team.share(largest, [](Sum a, Sum b) { return fmax(a, b); });
    team.for_each_term([&](Sum x, i64) { sum += exp(x - largest); });
    sum = team.share(sum, [](Sum a, Sum b) { return a + b; });
    const Sum scale = Config::kLog ? log(sum) : 1 / sum;
    team.for_each_term(
        [&](Sum x, i64 offset) { team.write(offset, Config::kLog ? x - largest - scale : exp(x - largest) * scale); });
  }
};

}  // namespace planish::cuda
