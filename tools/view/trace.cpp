#include "view/trace.h"

#include <algorithm>
#include <unordered_set>

#include "cpu/target.h"
#include "engine/input_shapes.h"
#include "engine/run_once.h"
#include "flags/inputs.h"
#include "import/onnx/registry.h"
#include "import/onnx/stage_builder.h"

namespace planish::view {
namespace {

using onnx::Variable;

constexpr size_t kMostStages = 64;  // On generated values, a loop may never end.

// Adds those of the node, and of the nodes inside it.
void collect_unsupported(const onnx::Node& node, std::vector<std::string>& names) {
  if (!onnx::is_supported(node)) names.push_back(node.name);
  for (const onnx::Graph* graph : onnx::subgraphs_of(node))
    for (const onnx::Node* inner : onnx::live_nodes(*graph)) collect_unsupported(*inner, names);
}

// Makes the graph end where it meets an op that Planish lacks, and returns the nodes that have one.
std::vector<std::string> cut_at_unsupported(onnx::Graph& graph) {
  std::vector<std::string> unsupported;
  std::unordered_set<std::string_view> blocked;
  std::vector<onnx::ValueInfo> reachable;
  for (const onnx::Node* node : onnx::live_nodes(graph)) {
    const size_t before = unsupported.size();
    collect_unsupported(*node, unsupported);
    const bool stops = unsupported.size() > before ||
                       std::ranges::any_of(reads_of(*node), [&](auto name) { return blocked.contains(name); });
    for (const std::string& name : node->outputs) {
      if (stops) blocked.insert(name);
      if (!stops && !name.empty()) reachable.push_back({name});
    }
  }
  if (!unsupported.empty()) graph.outputs = std::move(reachable);
  return unsupported;
}

std::vector<Tensor> run_on_cpu(Target& cpu, Graph graph, Tensors inputs) {
  WeightStore weights(cpu);
  Executor executor(cpu);
  return run_once(executor, weights, std::move(graph), inputs);
}

class Tracer {
 public:
  Tracer(const onnx::Model& model, Trace& trace) : trace_(trace), state_(onnx::initial_state(model, trace.inputs)) {}

  void run(const InputShapes& shapes, std::span<const std::optional<Tensor>> given) {
    onnx::Stage stage = shapes.explaining(trace_.input_types(), [&] { return lower_stage({}); });
    if (stage.last()) return;
    trace_.asker = state_.asker ? state_.asker->name : "";
    past_data_ = true;
    std::vector<Tensor> slots = input_values(trace_.input_types(), given);
    const auto read = [&](const std::vector<int>& numbers) {
      std::vector<Tensor> tensors;
      tensors.reserve(numbers.size());
      for (const int slot : numbers) tensors.push_back(slots[slot]);
      return tensors;
    };
    const std::unique_ptr<Target> cpu = make_cpu_target(0);
    while (!stage.last() && trace_.answers.size() < kMostStages) {
      for (Tensor& output : run_on_cpu(*cpu, std::move(stage.graph), read(stage.input_slots)))
        slots.push_back(std::move(output));
      std::vector<Tensor> answers = read(stage.questions);
      stage = lower_stage(answers);
      trace_.answers.push_back(std::move(answers));
    }
    if (!stage.last()) trace_.stopped = fmt::format("they lead through more than {} segments", kMostStages);
  }

  bool past_data() const { return past_data_; }
  const onnx::Node* current() const { return current_; }

 private:
  onnx::Stage lower_stage(Tensors answers) {
    onnx::StageBuilder builder(std::move(state_), answers);
    builder.watch([&](const onnx::Task& task, bool after) {
      const onnx::Node& node = *task.node;
      current_ = after ? nullptr : &node;
      if (after) {
        for (const onnx::Var var : task.outputs)
          if (var != onnx::kAbsent) record(node, builder.variable(var).name, builder.variable(var));
      } else if (task.rule.lower == onnx::rule_for(node).lower) {  // What a node defers has other inputs.
        for (size_t i = 0; i < std::min(task.inputs.size(), node.inputs.size()); ++i)
          if (task.inputs[i] != onnx::kAbsent) record(node, node.inputs[i], builder.variable(task.inputs[i]));
      }
    });
    onnx::Stage stage = builder.build();
    state_ = builder.take_state();
    return stage;
  }

  void record(const onnx::Node& node, std::string_view name, const Variable& variable) {
    if (name.empty() || variable.kind == Variable::Kind::kPending) return;
    TensorFact fact{.from_input = variable.root >= 0};
    if (variable.kind == Variable::Kind::kTensor) {
      const std::optional<Constant>& constant = variable.value ? variable.value->constant : variable.constant;
      fact.type = variable.value ? variable.value->type : constant ? constant->type() : variable.slot_type;
      if (variable.length != onnx::kAbsent)
        fact.bounded_axis = variable.padded_axis;
      else if (constant && (!past_data_ || constant->fixed()))
        fact.constant = constant;
    }
    trace_.facts[node.name].emplace(name, std::move(fact));
  }

  Trace& trace_;
  onnx::Lowering::State state_;
  const onnx::Node* current_ = nullptr;
  bool past_data_ = false;
};

void rename_repeats(onnx::Graph& graph, std::unordered_map<std::string, int>& uses) {
  for (onnx::Node& node : graph.nodes) {
    for (const std::string name = node.name; !uses.emplace(node.name, 1).second;)
      node.name = fmt::format("{} #{}", name, ++uses[name]);
    for (auto& [name, attribute] : node.attributes) {
      auto* inner = std::get_if<std::shared_ptr<const onnx::Graph>>(&attribute);
      if (!inner) continue;
      const auto copy = std::make_shared<onnx::Graph>(**inner);
      rename_repeats(*copy, uses);
      *inner = copy;
    }
  }
}

}  // namespace

std::vector<TensorType> Trace::input_types() const {
  std::vector<TensorType> types;
  types.reserve(inputs.size());
  for (const onnx::InputSpec& input : inputs) types.push_back(input.type);
  return types;
}

Trace trace_model(const Blueprint& blueprint, std::span<const std::optional<Tensor>> values) {
  Trace trace;
  const auto add_problem = [&](const Error& error) {
    trace.problem += fmt::format("{}{}", trace.problem.empty() ? "" : "\n", error.what());
  };
  onnx::Model model = *blueprint.model;
  try {
    onnx::require_supported(model);
  } catch (const Error& error) {
    add_problem(error);
    trace.unsupported = cut_at_unsupported(model.graph);
  }

  Profile profile = blueprint.options.profiles.empty() ? Profile() : blueprint.options.profiles[0];
  for (size_t i = 0; i < values.size(); ++i)
    if (values[i]) profile.opt[model.graph.inputs[i].name] = values[i]->shape();
  const InputShapes shapes(model, profile);
  try {
    trace.inputs = shapes.specs(shapes.likeliest());
  } catch (const Error& error) {
    add_problem(error);
    return trace;
  }

  Tracer tracer(model, trace);
  try {
    tracer.run(shapes, values);
  } catch (const Error& error) {
    const bool all_given = !values.empty() && std::ranges::all_of(values, &std::optional<Tensor>::has_value);
    if (tracer.past_data() && !all_given) {
      trace.stopped = error.what();
    } else if (tracer.current() || trace.unsupported.empty()) {  // The ends of a cut graph need not be fit for outputs.
      add_problem(error);
      trace.failed = tracer.current() ? tracer.current()->name : "";
    }
  }
  return trace;
}

std::vector<Tensor> input_values(std::span<const TensorType> types, std::span<const std::optional<Tensor>> given) {
  std::vector<Tensor> values;
  values.reserve(types.size());
  for (size_t i = 0; i < types.size(); ++i)
    values.push_back(i < given.size() && given[i] ? *given[i] : generate_input(types[i]));
  return values;
}

onnx::Model with_unique_names(onnx::Model model) {
  std::unordered_map<std::string, int> uses;
  rename_repeats(model.graph, uses);
  return model;
}

}  // namespace planish::view
