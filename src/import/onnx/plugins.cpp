#include "import/onnx/plugins.h"

#include <dlfcn.h>

#include <algorithm>
#include <filesystem>
#include <mutex>

#include "import/onnx/onnx_node.h"
#include "ir/ops/plugin.h"

namespace planish::onnx {
namespace {

struct Loaded {
  PlanishPluginOp op;
  Rule rule;
  std::string path;
};

// Entries are never removed, so pointers to them last.
struct Registry {
  std::mutex mutex;
  std::map<void*, std::string> libraries;
  std::map<std::string, Loaded> ops;
};

Registry& registry() {
  static Registry instance;
  return instance;
}

std::string name_in(const std::string& domain, const std::string& op) {
  return domain.empty() || domain == "ai.onnx" ? op : domain + "." + op;
}

const Loaded* find_op(const std::string& name) {
  const std::lock_guard lock(registry().mutex);
  const auto found = registry().ops.find(name);
  return found == registry().ops.end() ? nullptr : &found->second;
}

// Makes an attribute's value a tensor, which the node then owns.
struct AttributeValue {
  Plugin::Node& node;

  template <class T>
  T& own(T value) const {
    auto owned = std::make_shared<T>(std::move(value));
    node.owned.push_back(owned);
    return *owned;
  }

  PlanishPluginTensor operator()(const Constant& constant) const {
    node.description += constant.id().hex();
    return plugin_tensor(constant.type(), own(constant.tensor()).data());
  }
  template <class T>
  PlanishPluginTensor operator()(const std::vector<T>& numbers) const {
    node.description += Digest::of(std::as_bytes(std::span(numbers))).hex();
    return plugin_tensor({dtype_of<T>(), {std::ssize(numbers)}}, own(numbers).data());
  }
  PlanishPluginTensor operator()(const std::vector<std::string>& texts) const {
    std::vector<PlanishPluginString>& strings = own(std::vector<PlanishPluginString>());
    for (const std::string& text : own(texts)) {
      node.description += Digest::of(text).hex();
      strings.push_back({text.c_str(), text.size()});
    }
    return {PLANISH_STRING, 1, {std::ssize(texts)}, strings.data()};
  }
  template <class T>
  PlanishPluginTensor operator()(const T& one) const {
    const PlanishPluginTensor list = (*this)(std::vector{one});
    return {.dtype = list.dtype, .data = list.data};
  }
  PlanishPluginTensor operator()(const std::shared_ptr<const Graph>& /*graph*/) const {
    fail("it has a subgraph, which a plugin cannot take");
  }
};

TensorType checked_output(const PlanishPluginTensor& output, size_t index) {
  const auto is_its_type = [&](DType dtype) { return static_cast<int32_t>(dtype) == output.dtype; };
  if (std::none_of(std::begin(kAllDTypes), std::end(kAllDTypes), is_its_type) || output.rank < 0 ||
      output.rank > PLANISH_PLUGIN_MAX_RANK ||
      std::any_of(output.shape, output.shape + output.rank, [](int64_t extent) { return extent < 0; }))
    fail("the plugin's infer function gives output {} no valid type and shape", index);
  return {static_cast<DType>(output.dtype), {output.shape, output.shape + output.rank}};
}

void lower_plugin(OnnxNode& n) {
  auto node = std::make_shared<Plugin::Node>();
  node->name = name_in(n.source().domain, n.op_type());
  node->op = &find_op(node->name)->op;
  node->opset = n.opset();
  node->description = std::to_string(node->opset);
  const AttributeValue value_of{*node};
  for (const auto& [name, value] : n.source().attributes) {
    node->description += " " + name + "=";
    node->attributes.push_back({value_of.own(name).c_str(), std::visit(value_of, value)});
  }

  Wires present;
  std::vector<Tensor> known;
  for (int i = 0; i < n.input_count(); ++i) {
    const bool decides = n.has_input(i) && i < 32 && (node->op->shape_inputs & inputs_at(i)) != 0;
    void* data = decides ? known.emplace_back(n.known(i)).data() : nullptr;
    node->inputs.push_back(n.has_input(i) ? plugin_tensor(present.emplace_back(n.input(i)).type(), data)
                                          : PlanishPluginTensor{});
  }
  if (present.empty()) fail("a plugin's node needs at least one input");

  std::vector<PlanishPluginTensor> outputs(n.output_count());
  PlanishPluginCall call = node->call();
  call.output_count = outputs.size();
  call.outputs = outputs.data();
  call_plugin(node->op->infer, call, node->name);
  for (PlanishPluginTensor& input : node->inputs) input.data = nullptr;
  for (size_t i = 0; i < outputs.size(); ++i) node->outputs.push_back(checked_output(outputs[i], i));
  const Wires results = add_node(Plugin{node}, present);
  for (int i = 0; i < n.output_count(); ++i) n.set(i, results[i]);
}

std::map<std::string, Loaded> read_ops(void* library, const std::string& path) {
  const auto entry = reinterpret_cast<decltype(&planish_plugin)>(dlsym(library, "planish_plugin"));
  if (!entry) fail("it does not export planish_plugin(); define that with PLANISH_PLUGIN, as docs/plugins.md shows");
  const PlanishPlugin* plugin = entry();
  if (!plugin) fail("its planish_plugin() returns NULL");
  if (plugin->abi != PLANISH_PLUGIN_ABI)
    fail("it has ABI version {}, and this Planish takes version {}; compile it with this release's planish/plugin.h",
         plugin->abi, PLANISH_PLUGIN_ABI);
  std::map<std::string, Loaded> ops;
  for (size_t i = 0; plugin->ops && i < plugin->op_count; ++i) {
    PlanishPluginOp op = {};  // The plugin's struct may be of an earlier or a later release.
    memcpy(&op, reinterpret_cast<const char*>(plugin->ops) + i * plugin->op_size,
           std::min<size_t>(plugin->op_size, sizeof op));
    if (!op.name || !op.infer || (!op.cpu.run && !op.gpu.run))
      fail("its op number {} needs a name, an infer function, and a run function for the CPU or the GPU", i);
    const std::string name = name_in(op.domain ? op.domain : "", op.name);
    if (const auto other = registry().ops.find(name); other != registry().ops.end())
      fail("{} already has {}", other->second.path, name);
    if (!ops.emplace(name, Loaded{op, {lower_plugin, op.shape_inputs}, path}).second) fail("it has {} twice", name);
  }
  if (ops.empty()) fail("it has no ops");
  return ops;
}

}  // namespace

void load_plugin(const std::string& path) {
  const std::lock_guard lock(registry().mutex);
  try {
    const std::string absolute = std::filesystem::absolute(path);  // The loader would search for a bare name.
    void* library = dlopen(absolute.c_str(), RTLD_NOW);
    if (!library) fail("{}", dlerror());
    if (registry().libraries.contains(library)) return;
    registry().ops.merge(read_ops(library, absolute));
    registry().libraries[library] = absolute;
  } catch (const std::runtime_error& error) {
    fail("cannot load the plugin {}: {}", path, error.what());
  }
}

std::vector<std::string> loaded_plugins() {
  const std::lock_guard lock(registry().mutex);
  std::vector<std::string> paths;
  for (const auto& [library, path] : registry().libraries) paths.push_back(path);
  return paths;
}

const Rule* plugin_rule(const Node& node) {
  const Loaded* loaded = find_op(name_in(node.domain, node.op_type));
  return loaded ? &loaded->rule : nullptr;
}

}  // namespace planish::onnx
