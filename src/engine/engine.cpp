#include "engine/engine.h"

#include <chrono>
#include <mutex>

#include "backend/runner.h"
#include "base/log.h"
#include "cpu/target.h"
#include "cuda/target.h"
#include "engine/interface.h"
#include "engine/lru_cache.h"
#include "engine/planner.h"
#include "ir/ops/conv.h"
#include "ir/ops/matmul.h"

namespace planish {
namespace {

constexpr size_t kCachedPlans = 32;

std::unique_ptr<Target> make_target(const RuntimeOptions& options) {
  const Device::Kind kind = options.device.kind;
  if (kind == Device::Kind::kCpu || (kind == Device::Kind::kAuto && cuda_device_count() == 0))
    return make_cpu_target(options.threads);
  return make_cuda_target(options.device.ordinal);
}

// 16 bits if every matrix op has them.
Precision own_precision(const Graph& graph) {
  std::optional<DType> common;
  for (const Node* node : graph.sorted_nodes()) {
    if (!node->op.as<Conv>() && !node->op.as<MatMul>()) continue;
    if (common && common != node->output()->dtype()) return Precision::kFp32;
    common = node->output()->dtype();
  }
  if (common == DType::kFloat16) return Precision::kFp16;
  return common == DType::kBFloat16 ? Precision::kBf16 : Precision::kFp32;
}

Precision choose_precision(const Target& target, Precision wanted) {
  if (wanted == Precision::kInt8) fail("int8 needs calibration, which this release lacks: use --precision fp16");
  const Precision precision = target.precision_for(wanted);
  if (precision != wanted)
    notice(fmt::format("{} has no {} kernels, and computes in {}", target.traits().device, name_of(wanted),
                       name_of(precision)));
  return precision;
}

TargetRecord& record_for(Blueprint& blueprint, const TargetTraits& target) {
  std::string kinds;
  for (TargetRecord& record : blueprint.targets) {
    if (record.kind == target.kind) return record;
    kinds += (kinds.empty() ? "" : ", ") + record.kind;
  }
  if (!kinds.empty())
    notice(fmt::format(
        "this engine was built for {}, and is being adapted to {}; `planish build` would tune and keep that", kinds,
        target.kind));
  return blueprint.targets.emplace_back(TargetRecord{target.kind, target.name});
}

}  // namespace

struct Engine::State {
  Blueprint blueprint;
  const InputShapes shapes{*blueprint.model, blueprint.options};
  Interface interface;
  BuildReport report;
  std::unique_ptr<Target> target;

  std::mutex mutex;  // For the rest.
  std::unique_ptr<Planner> planner;
  std::shared_ptr<const Plan> tuned;  // Kept for good, and with it the weights.
  LruCache<std::vector<TensorType>, std::shared_ptr<const Plan>> plans{kCachedPlans};

  explicit State(Blueprint source) : blueprint(std::move(source)) {}

  Graph lower(std::span<const TensorType> inputs) const {
    try {
      return onnx::lower(*blueprint.model, shapes.specs(inputs));
    } catch (const Error& error) {
      const std::string advice = shapes.dynamic() ? shapes.suggest(inputs) : "";
      if (advice.empty()) throw;
      fail("{}\n  {}", error.what(), advice);
    }
  }

  void build(const RuntimeOptions& options) {
    onnx::require_supported(*blueprint.model);
    std::vector<std::vector<TensorType>> samples = {shapes.typical()};
    Graph graph = lower(samples[0]);
    for (std::vector<TensorType>& types : shapes.others(samples[0])) samples.push_back(std::move(types));
    interface = find_interface(*blueprint.model, shapes, samples);

    target = make_target(options);
    report.precision = choose_precision(*target, blueprint.options.precision.value_or(own_precision(graph)));
    TargetRecord& record = record_for(blueprint, target->traits());
    const bool known = !record.binaries.empty();
    target->add_binaries(record.binaries);
    planner = std::make_unique<Planner>(*target, report.precision, shapes.dynamic());
    tuned = planner->tune(std::move(graph), options.tune, record.tactics);

    const bool learnt = planner->tactics_timed() > 0 || target->compilations() > 0;
    if (known && target->compilations() > 0)
      notice("this engine lacks some kernels, which were compiled now; `planish build` would keep them");
    // What an engine file already holds for other shapes stays, unless the tactics have changed.
    if (shapes.dynamic() && (learnt || !known)) {
      for (size_t i = 0; i < samples.size(); ++i)
        planner->anticipate(lower(samples[i]), i > 0 && planner->tactics_timed() > 0);
    }
    if (learnt || !known) record.binaries = target->binaries(planner->sources());
    if (planner->tactics_timed() > 0) record.name = target->traits().name;
    record.tactics = planner->winners();
  }

  void fill_report() {
    report.device = target->traits().device;
    report.device_name = target->traits().name;
    for (const TensorType& input : tuned->schedule.inputs) report.input_shapes.push_back(input.shape);
    report.model_nodes = blueprint.model->graph.nodes.size();
    for (const PreparedStep& step : tuned->steps) report.layers.push_back(describe(step));
    report.weight_bytes = planner->weight_bytes();
    report.arena_bytes = workspace_bytes(tuned->schedule, tuned->steps);
    report.tactics_timed = planner->tactics_timed();
  }
};

Engine::Engine(Blueprint blueprint, const RuntimeOptions& options) {
  const auto start = std::chrono::steady_clock::now();
  state_ = std::make_unique<State>(std::move(blueprint));
  state_->build(options);
  state_->fill_report();
  state_->report.seconds = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

Engine::~Engine() = default;

const Interface& Engine::interface() const { return state_->interface; }
const BuildReport& Engine::report() const { return state_->report; }
const Blueprint& Engine::blueprint() const { return state_->blueprint; }
Target& Engine::target() const { return *state_->target; }

std::shared_ptr<const Plan> Engine::plan(std::span<const TensorType> inputs) const {
  const auto matches = [&](const std::vector<TensorType>& types) {
    return std::equal(types.begin(), types.end(), inputs.begin(), inputs.end());
  };
  if (matches(state_->tuned->schedule.inputs)) return state_->tuned;
  state_->shapes.check(inputs);
  const std::lock_guard lock(state_->mutex);
  if (const auto* cached = state_->plans.find(matches)) return *cached;
  return state_->plans.insert({inputs.begin(), inputs.end()}, state_->planner->plan(state_->lower(inputs)));
}

}  // namespace planish
