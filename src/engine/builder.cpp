#include <chrono>
#include <random>

#include "base/log.h"
#include "cpu/target.h"
#include "cuda/absent_target.h"
#include "cuda/target.h"
#include "engine/context.h"
#include "engine/engine_state.h"
#include "engine/interface.h"
#include "engine/tuning_worker.h"
#include "ir/ops/conv.h"
#include "ir/ops/matmul.h"

namespace planish {
namespace {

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
  const bool integers = wanted == Precision::kInt8 && target.traits().integers.convs;
  const Precision precision = integers ? wanted : target.precision_for(wanted);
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

void drop_binaries_too_new(TargetRecord& record, const TargetTraits& target) {
  if (record.cuda_major <= target.cuda_major) return;
  notice(fmt::format(
      "this engine's kernels need a driver for CUDA {}, and this one is for CUDA {}: they are compiled again",
      record.cuda_major, target.cuda_major));
  record.binaries.clear();
  record.cuda_major = 0;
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

class Builder {
 public:
  Builder(const Engine& engine, Engine::State& state, const RuntimeOptions& options)
      : engine_(engine), state_(state), options_(options) {}

  void build() {
    onnx::require_supported(model_);
    const BuildOptions& asked = state_.blueprint.options;
    if (asked.precision == Precision::kInt8 && asked.ranges.empty() && !onnx::is_quantized(model_.graph))
      fail(
          "int8 needs to know the range of each tensor. Give `planish build` sample data with --calib DIR, a "
          "calibration cache with --calib-cache FILE, or a model with QuantizeLinear and DequantizeLinear nodes");
    state_.profiles = InputShapes::of_profiles(model_, state_.blueprint.options);
    for (const InputShapes& shapes : state_.profiles) add_variant(shapes);

    const auto start = std::chrono::steady_clock::now();
    state_.target = make_target(options_);
    state_.report.device_seconds = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
    Target& target = *state_.target;
    state_.weights = std::make_unique<WeightStore>(target);
    BuildReport& report = state_.report;
    report.device = target.traits().device;
    report.device_name = target.traits().name;
    const Precision wanted = state_.blueprint.options.precision.value_or(own_precision_);
    report.precision = choose_precision(target, wanted);
    const Precisions precisions(target, wanted, state_.blueprint.options);
    report.model_nodes = model_.graph.nodes.size();

    TargetRecord& record = record_for(state_.blueprint, target.traits());
    drop_binaries_too_new(record, target.traits());
    target.add_binaries(record.binaries);
    session_ = make_tuning_session(target, state_.blueprint, options_);
    for (Variant& variant : state_.variants) tune(variant, precisions, record.tactics);
    update(record);
    report.weight_bytes = state_.weights->bytes();
  }

 private:
  // A bad model is refused here, before any device is opened.
  void add_variant(const InputShapes& shapes) {
    const std::vector<std::vector<TensorType>> samples = shapes.samples();
    const onnx::Stage stage = shapes.explaining(samples[0], [&] { return shapes.first_stage(samples[0]); });
    own_precision_ = own_precision(stage.graph);
    has_segments_ = has_segments_ || !stage.last();
    const Interface interface = find_interface(model_, shapes, samples);
    if (state_.variants.empty()) state_.interface = interface;
    widen(state_.interface, interface);
    state_.variants.push_back({shapes, samples});
  }

  bool is_dynamic(const Variant& variant) const { return has_segments_ || variant.shapes.dynamic(); }

  void tune(Variant& variant, const Precisions& precisions, const Winners& known) {
    variant.planner =
        std::make_unique<Planner>(*state_.target, *state_.weights, precisions, is_dynamic(variant), session_);
    Planner& planner = *variant.planner;
    const bool measure = options_.tune && !options_.require_tuned && !state_.target->traits().absent;
    variant.segments = std::make_unique<Segments>(model_, variant.shapes, [&](Graph graph, bool follows_data) {
      return planner.tune(std::move(graph), measure, known, follows_data);
    });
    if (!variant.segments->first(variant.samples[0])->stage.last()) reach_later_segments(variant.samples[0]);
    variant.tuned = variant.segments->pin([&planner](Graph graph, bool) { return planner.plan(std::move(graph)); });
    state_.report.tactics_timed += planner.tactics_timed();
  }

  // Only a run shows what they are.
  void reach_later_segments(std::span<const TensorType> types) {
    std::vector<Tensor> inputs;
    for (const TensorType& type : types) inputs.push_back(sample_tensor(type));
    try {
      Context(engine_).run(inputs);
    } catch (const UntunedError&) {
      throw;
    } catch (const Error& error) {
      state_.report.all_layers = false;
      const std::string_view reason = error.what();
      const TargetTraits& target = state_.target->traits();
      if (options_.tune || target.absent)
        notice(fmt::format("part of the model {}: it needs real inputs, and made-up ones stop there ({})",
                           target.absent ? "has no kernels for " + target.kind : "is not tuned",
                           reason.substr(0, reason.find('\n'))));
    }
  }

  void anticipate(const Variant& variant) const {
    Planner& planner = *variant.planner;
    for (const std::shared_ptr<const Segment>& segment : variant.tuned)
      if (segment->plan) planner.anticipate(segment->plan->schedule, false);
    for (const std::vector<TensorType>& types : std::span(variant.samples).subspan(1))
      planner.anticipate(planner.schedule(variant.shapes.first_stage(types).graph), options_.tune);
  }

  void update(TargetRecord& record) {
    const Target& target = *state_.target;
    const bool measured = state_.report.tactics_timed > 0;
    const bool had_kernels = !record.binaries.empty();
    if (had_kernels && !measured && target.compilations() > 0)
      notice("this engine lacks some kernels, which were compiled now; `planish build` would keep them");
    if (measured || record.name.empty()) record.name = target.traits().name;
    // Otherwise the engine file already holds what other shapes need.
    if (!had_kernels || options_.tune || target.compilations() > 0) {
      record.binaries.clear();
      for (const Variant& variant : state_.variants) {
        if (is_dynamic(variant)) anticipate(variant);
        record.binaries.merge(target.binaries(variant.planner->sources()));
      }
    }
    record.cuda_major = std::max(record.cuda_major, target.compiler_major());
    record.tactics.clear();
    for (const Variant& variant : state_.variants) record.tactics.merge(Winners(variant.planner->winners()));
  }

  const Engine& engine_;
  Engine::State& state_;
  const RuntimeOptions& options_;
  const onnx::Model& model_ = *state_.blueprint.model;
  std::shared_ptr<TuningSession> session_;
  Precision own_precision_ = Precision::kFp32;
  bool has_segments_ = false;
};

}  // namespace

std::unique_ptr<Target> make_target(const RuntimeOptions& options) {
  if (const std::string& absent = options.absent_gpu; !absent.empty()) {
    const std::vector<std::string> timed = TimingCache(absent, options.timing_caches).machines_of(absent);
    return make_absent_cuda_target(absent, timed.empty() ? "" : timed[0]);
  }
  const Device::Kind kind = options.device.kind;
  if (kind == Device::Kind::kCpu || (kind == Device::Kind::kAuto && cuda_device_count() == 0))
    return make_cpu_target(options.threads);
  return make_cuda_target(options.device.ordinal, options.may_compile);
}

void build_engine(const Engine& engine, Engine::State& state, const RuntimeOptions& options) {
  Builder(engine, state, options).build();
}

}  // namespace planish
