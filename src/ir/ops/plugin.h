#pragma once

#include "ir/op.h"
#include "planish/plugin.h"

namespace planish {

// A node whose op comes from a user's shared library, at certain shapes. Its operands are dense, in their own types.
struct Plugin {
  static constexpr std::string_view kName = "Plugin";

  struct Node {
    const PlanishPluginOp* op = nullptr;
    std::string name;         // With its domain.
    std::string description;  // Of the opset and attributes.
    int64_t opset = 0;
    std::vector<PlanishPluginAttribute> attributes;
    std::vector<std::shared_ptr<const void>> owned;  // What they point to.
    std::vector<PlanishPluginTensor> inputs;         // Without data. The absent ones are no inputs of the core op.
    std::vector<TensorType> outputs;

    PlanishPluginCall call() const;  // With no outputs yet.
  };
  std::shared_ptr<const Node> node;

  std::string attributes() const;
  std::vector<TensorType> infer(Types inputs) const;
  void reference(Tensors inputs, Tensors outputs) const;

  const PlanishPluginKernel& cpu_kernel() const;  // Fails if it has none.
};

// False for a plugin that runs only on a GPU: it can be neither folded nor interpreted.
bool has_reference(const Op& op);

// Fails past the interface's limit on the rank.
PlanishPluginTensor plugin_tensor(const TensorType& type, void* data = nullptr);
// Fails with the plugin's own message.
void call_plugin(PlanishPluginFunction function, PlanishPluginCall& call, std::string_view op);

// One of a plugin's kernels, between its prepare and its release.
class PreparedPlugin {
 public:
  PreparedPlugin(Plugin plugin, const PlanishPluginKernel& kernel);
  PreparedPlugin(const PreparedPlugin&) = delete;
  PreparedPlugin& operator=(const PreparedPlugin&) = delete;
  ~PreparedPlugin();

  int64_t scratch_bytes() const { return static_cast<int64_t>(call_.scratch_bytes); }
  void run(std::span<std::byte* const> inputs, std::span<std::byte* const> outputs, std::byte* scratch,
           void* stream) const;

 private:
  Plugin plugin_;
  PlanishPluginKernel kernel_;
  std::vector<PlanishPluginTensor> outputs_;
  PlanishPluginCall call_;
};

}  // namespace planish
