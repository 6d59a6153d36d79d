#include "backend/runner.h"

#include <algorithm>
#include <utility>

#include "base/statistics.h"

namespace planish {
namespace {

template <class Test>
bool touches(const Step& step, const Test& test) {
  const auto passes = [&](const Operand& operand) { return !operand.constant && test(operand.buffer); };
  return std::any_of(step.inputs.begin(), step.inputs.end(), passes) ||
         std::any_of(step.outputs.begin(), step.outputs.end(), passes);
}

}  // namespace

int64_t workspace_bytes(const Schedule& schedule, std::span<const PreparedStep> steps) {
  int64_t scratch = 0;
  for (const PreparedStep& step : steps) scratch = std::max(scratch, step.scratch_bytes());
  return schedule.arena_bytes + scratch;
}

Runner::Runner(const Schedule& schedule, std::span<const PreparedStep> steps, Queue& queue)
    : schedule_(schedule),
      steps_(steps),
      queue_(queue),
      buffers_(schedule.boundary_buffers() + schedule.arena_offsets.size()),
      moved_(schedule.boundary_buffers()) {
  for (size_t i = 0; i < steps.size(); ++i) {
    if (i == 0 || !steps[i].recordable() || !steps[i - 1].recordable()) stretches_.push_back({.first = i});
    Stretch& stretch = stretches_.back();
    if (touches(steps[i].step(), [&](int buffer) { return buffer < moved_.size(); }))
      stretch.on_boundary.push_back(stretch.count);
    ++stretch.count;
  }
}

void Runner::bind(std::span<std::byte* const> boundary, std::byte* workspace) {
  PLANISH_ASSERT(boundary.size() == moved_.size());
  if (workspace != workspace_) {
    workspace_ = workspace;
    for (size_t i = 0; i < schedule_.arena_offsets.size(); ++i)
      buffers_[boundary.size() + i] = workspace + schedule_.arena_offsets[i];
    for (Stretch& stretch : stretches_) stretch.recording.reset();
    runs_ = 0;
  }
  for (size_t i = 0; i < boundary.size(); ++i) moved_[i] = std::exchange(buffers_[i], boundary[i]) != boundary[i];
  for (Stretch& stretch : stretches_) {
    if (!stretch.recording) continue;
    for (const size_t index : stretch.on_boundary)
      if (touches(steps_[stretch.first + index].step(),
                  [&](int buffer) { return buffer < moved_.size() && moved_[buffer]; }))
        stretch.recording->patch(index, steps_from(stretch.first));
  }
}

void Runner::run_step(size_t index) {
  steps_[index].run(queue_, buffers_, workspace_ + schedule_.arena_bytes, addresses_);
}

EnqueueStep Runner::steps_from(size_t first) {
  return [this, first](size_t index) { run_step(first + index); };
}

std::unique_ptr<Recording> Runner::record(size_t first, size_t count) {
  return steps_[first].recordable() ? queue_.record(count, steps_from(first)) : nullptr;
}

// Recording costs more than a launch, so it waits until a shape has come twice.
void Runner::enqueue() {
  for (Stretch& stretch : stretches_) {
    if (runs_ == 1) stretch.recording = record(stretch.first, stretch.count);
    if (stretch.recording) {
      stretch.recording->replay();
    } else {
      for (size_t i = 0; i < stretch.count; ++i) run_step(stretch.first + i);
    }
  }
  runs_ = std::min(runs_ + 1, 2);
}

void Runner::launch() {
  for (size_t i = 0; i < steps_.size(); ++i) run_step(i);
}

std::vector<double> Runner::profile() {
  constexpr int kSamples = 9;
  std::vector<double> seconds;
  for (const Stretch& stretch : stretches_) {
    std::vector<std::vector<double>> samples(stretch.count);
    if (!record(stretch.first, 1)) {
      for (int round = 0; round < (steps_[stretch.first].on_host() ? 1 : kSamples); ++round)
        for (size_t i = 0; i < stretch.count; ++i)
          samples[i].push_back(queue_.seconds([&] { run_step(stretch.first + i); }));
      for (const std::vector<double>& times : samples) seconds.push_back(median(times));
      continue;
    }
    // Recorded kernels overlap, so a step costs what it adds to the replay of those before it. The two replays take
    // turns, as the clock of a busy GPU drifts.
    const auto time = [&](Recording& recording) {
      recording.replay();
      return queue_.seconds([&] { recording.replay(); });
    };
    std::unique_ptr<Recording> before;
    for (size_t i = 0; i < stretch.count; ++i) {
      std::unique_ptr<Recording> through = record(stretch.first, i + 1);
      for (int round = 0; round < kSamples; ++round)
        samples[i].push_back(time(*through) - (before ? time(*before) : 0));
      seconds.push_back(std::max(0.0, median(samples[i])));
      before = std::move(through);
    }
  }
  return seconds;
}

}  // namespace planish
