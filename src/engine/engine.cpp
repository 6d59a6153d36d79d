#include "engine/engine.h"

#include <chrono>
#include <random>

#include "base/log.h"
#include "cpu/target.h"
#include "cuda/target.h"
#include "engine/context.h"
#include "engine/interface.h"
#include "engine/segments.h"
#include "ir/ops/conv.h"
#include "ir/ops/matmul.h"

namespace planish {
namespace {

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

// Ones suit most inputs that hold a count, a size, an index or a condition.
Tensor sample_tensor(const TensorType& type) {
  std::vector<double> values(type.count(), 1);
  if (is_float(type.dtype) || type.dtype == DType::kUint8) {
    std::mt19937 bits;
    std::uniform_real_distribution<double> uniform(0, type.dtype == DType::kUint8 ? 256 : 1);
    for (double& value : values) value = uniform(bits);
  }
  return Tensor::from_doubles(type, values);
}

void describe_run(BuildReport& report, std::span<const TensorType> inputs,
                  std::span<const std::shared_ptr<const Segment>> segments) {
  report.input_shapes.clear();
  for (const TensorType& input : inputs) report.input_shapes.push_back(input.shape);
  report.layers.clear();
  report.arena_bytes = 0;
  for (const std::shared_ptr<const Segment>& segment : segments) {
    if (segment->plan) {
      for (const PreparedStep& step : segment->plan->steps) report.layers.push_back(describe(step));
      report.arena_bytes = std::max(report.arena_bytes, segment->plan->workspace_bytes);
    } else if (LayerInfo layer = describe(*segment); !layer.nodes.empty()) {
      report.layers.push_back(std::move(layer));
    }
  }
}

}  // namespace

struct Engine::State {
  Blueprint blueprint;
  const InputShapes shapes{*blueprint.model, blueprint.options};
  Interface interface;
  BuildReport report;
  std::unique_ptr<Target> target;
  std::unique_ptr<Planner> planner;  // Once the engine is built, used only under the lock of `segments`.
  std::unique_ptr<Segments> segments;
  std::vector<std::shared_ptr<const Segment>> tuned;

  explicit State(Blueprint source) : blueprint(std::move(source)) {}
};

// The steps of a build, in order.
class Engine::Builder {
 public:
  Builder(Engine& engine, const RuntimeOptions& options) : engine_(engine), state_(*engine.state_), options_(options) {}

  void build() {
    const onnx::Model& model = *state_.blueprint.model;
    onnx::require_supported(model);
    samples_ = {state_.shapes.typical()};
    const onnx::Stage stage =
        state_.shapes.explaining(samples_[0], [&] { return state_.shapes.first_stage(samples_[0]); });
    for (std::vector<TensorType>& types : state_.shapes.others(samples_[0])) samples_.push_back(std::move(types));
    state_.interface = find_interface(model, state_.shapes, samples_);

    state_.target = make_target(options_);
    Target& target = *state_.target;
    state_.report.precision =
        choose_precision(target, state_.blueprint.options.precision.value_or(own_precision(stage.graph)));
    const bool dynamic = state_.shapes.dynamic() || !stage.last();
    state_.planner = std::make_unique<Planner>(target, state_.report.precision, dynamic);
    Planner& planner = *state_.planner;
    TargetRecord& record = record_for(state_.blueprint, target.traits());
    target.add_binaries(record.binaries);
    tune(planner, record.tactics);

    const bool had_kernels = !record.binaries.empty();
    if (had_kernels && target.compilations() > 0)
      notice("this engine lacks some kernels, which were compiled now; `planish build` would keep them");
    // Otherwise the engine file already holds what other shapes need.
    if (!had_kernels || target.compilations() > 0 || planner.tactics_timed() > 0) {
      if (dynamic) anticipate(planner);
      record.binaries = target.binaries(planner.sources());
    }
    if (planner.tactics_timed() > 0) record.name = target.traits().name;
    record.tactics = planner.winners();
    fill_report(planner);
  }

 private:
  void tune(Planner& planner, const Winners& known) {
    state_.segments = std::make_unique<Segments>(*state_.blueprint.model, state_.shapes, [&](Graph graph) {
      return planner.tune(std::move(graph), options_.tune, known);
    });
    Segments& segments = *state_.segments;
    if (!segments.first(samples_[0])->stage.last()) reach_later_segments();
    state_.tuned = segments.pin();
    segments.set_planner([&planner](Graph graph) { return planner.plan(std::move(graph)); });
  }

  // Only a run shows what they are.
  void reach_later_segments() {
    std::vector<Tensor> inputs;
    for (const TensorType& type : samples_[0]) inputs.push_back(sample_tensor(type));
    try {
      Context(engine_).run(inputs);
    } catch (const Error& error) {
      if (!state_.blueprint.is_engine)
        notice(fmt::format("part of the model is not tuned, as made-up inputs do not get past this: {}", error.what()));
    }
  }

  void anticipate(Planner& planner) {
    for (const std::shared_ptr<const Segment>& segment : state_.tuned)
      if (segment->plan) planner.anticipate(segment->plan->schedule, false);
    for (const std::vector<TensorType>& types : std::span(samples_).subspan(1))
      planner.anticipate(planner.schedule(state_.shapes.first_stage(types).graph), planner.tactics_timed() > 0);
  }

  void fill_report(const Planner& planner) {
    BuildReport& report = state_.report;
    report.device = state_.target->traits().device;
    report.device_name = state_.target->traits().name;
    report.model_nodes = state_.blueprint.model->graph.nodes.size();
    describe_run(report, samples_[0], state_.tuned);
    report.weight_bytes = planner.weight_bytes();
    report.tactics_timed = planner.tactics_timed();
  }

  Engine& engine_;
  State& state_;
  const RuntimeOptions& options_;
  std::vector<std::vector<TensorType>> samples_;  // Valid input types; the first is tuned at.
};

Engine::Engine(Blueprint blueprint, const RuntimeOptions& options) {
  const auto start = std::chrono::steady_clock::now();
  state_ = std::make_unique<State>(std::move(blueprint));
  Builder(*this, options).build();
  state_->report.seconds = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

Engine::~Engine() = default;

BuildReport Engine::report_at(std::span<const TensorType> inputs) const {
  const std::vector<std::shared_ptr<const Segment>> first = {segments().first(inputs)};
  BuildReport other = report();
  describe_run(other, inputs, first[0]->stage.last() ? first : state_->tuned);
  return other;
}

const Interface& Engine::interface() const { return state_->interface; }
const BuildReport& Engine::report() const { return state_->report; }
const Blueprint& Engine::blueprint() const { return state_->blueprint; }
Target& Engine::target() const { return *state_->target; }
Segments& Engine::segments() const { return *state_->segments; }

}  // namespace planish
