#include "backend/plugin_tactic.h"

#include "ir/ops/plugin.h"

namespace planish {
namespace {

template <class Work>
decltype(auto) naming_node(const Step& step, const Work& work) {
  try {
    return work();
  } catch (const Error& error) {
    fail("node \"{}\": {}", step.origins.empty() ? "" : step.origins[0], error.what());
  }
}

class PluginKernel final : public Kernel {
 public:
  PluginKernel(const Step& step, const PlanishPluginKernel& kernel, WithDevice with_device, StreamOf stream_of)
      : step_(step), with_device_(std::move(with_device)), stream_of_(stream_of) {
    for (const std::vector<Operand>* operands : {&step.inputs, &step.outputs})
      for (const Operand& operand : *operands) PLANISH_ASSERT(operand.dtype == operand.logical);
    on_device([&] { prepared_.emplace(*step.op.as<Plugin>(), kernel); });
  }
  ~PluginKernel() override {
    on_device([&] { prepared_.reset(); });
  }

  int64_t scratch_bytes() const override { return prepared_->scratch_bytes(); }
  void run(Queue& queue, const Launch& launch) const override {
    on_device([&] { prepared_->run(launch.inputs, launch.outputs, launch.scratch, stream_of_(queue)); });
  }

 private:
  template <class Work>
  void on_device(const Work& work) const {
    naming_node(step_, [&] { with_device_(std::cref(work)); });
  }

  const Step& step_;
  WithDevice with_device_;
  StreamOf stream_of_;
  std::optional<PreparedPlugin> prepared_;
};

Tactic plugin_tactic(const Step& step, const PlanishPluginKernel& kernel, const WithDevice& with_device,
                     StreamOf stream_of) {
  return {.name = "plugin", .prepare = [=, &step](WeightStore&) {
            return std::make_shared<const PluginKernel>(step, kernel, with_device, stream_of);
          }};
}

}  // namespace

Tactic cpu_plugin_tactic(const Step& step) {
  return plugin_tactic(
      step, naming_node(step, [&] { return step.op.as<Plugin>()->cpu_kernel(); }),
      [](const std::function<void()>& work) { work(); }, [](Queue&) -> void* { return nullptr; });
}

Tactic gpu_plugin_tactic(const Step& step, const WithDevice& with_device, StreamOf stream_of) {
  return plugin_tactic(step, step.op.as<Plugin>()->node->op->gpu, with_device, stream_of);
}

}  // namespace planish
