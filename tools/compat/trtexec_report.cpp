#include "compat/trtexec_report.h"

#include <fmt/ranges.h>

#include <cstring>
#include <numeric>

#include "base/statistics.h"
#include "compat/log.h"
#include "planish/json.h"
#include "planish/text.h"

namespace planish::cli {
namespace {

constexpr int kProfileRuns = 5;

std::string json_text(const Json& value) { return value.dump(-1, ' ', false, Json::error_handler_t::replace); }

// An item a line, so that a long list is never held as JSON values.
void export_list(const std::string& path, size_t count, const std::function<Json(size_t index)>& item) {
  if (path.empty()) return;
  std::string text = "[";
  for (size_t i = 0; i < count; ++i) text += (i == 0 ? "\n" : ",\n") + json_text(item(i));
  write_file(path, text + "\n]\n");
}

double sum(std::span<const double> values) { return std::accumulate(values.begin(), values.end(), 0.0); }
double mean(std::span<const double> values) { return sum(values) / static_cast<double>(values.size()); }

template <class Field>
std::vector<double> column(std::span<const Query> queries, Field field) {
  std::vector<double> values;
  for (const Query& query : queries) values.push_back(std::invoke(field, query));
  return values;
}

std::string statistics_text(std::vector<double> values, std::span<const double> percentiles) {
  std::ranges::sort(values);
  const size_t count = values.size();
  std::string text = fmt::format("min = {:g} ms, max = {:g} ms, mean = {:g} ms, median = {:g} ms", values.front(),
                                 values.back(), mean(values), (values[(count - 1) / 2] + values[count / 2]) / 2);
  for (const double percentile : percentiles) {
    const auto above = static_cast<size_t>((100 - percentile) * static_cast<double>(count) / 100);
    text += fmt::format(", percentile({:g}%) = {:g} ms", percentile, values[count - 1 - std::min(above, count - 1)]);
  }
  return text;
}

std::string name_of(const LayerInfo& layer) {
  return layer.nodes.empty() ? layer.op : fmt::format("{}", fmt::join(layer.nodes, " + "));
}

void write_binding(std::string name, std::string_view direction, const Tensor& tensor) {
  for (char& letter : name)
    if (std::isalnum(static_cast<unsigned char>(letter)) == 0 && !std::strchr("._-,", letter)) letter = '_';
  const std::string path =
      fmt::format("{}.{}.{}.{}.raw", name, direction, fmt::join(tensor.shape(), "."), trtexec_name_of(tensor.dtype()));
  write_file(path, {reinterpret_cast<const char*>(tensor.data()), static_cast<size_t>(tensor.bytes())});
}

// Floats get the fewest digits that give them back.
std::string values_text(const Tensor& tensor, std::string_view separator, bool as_json) {
  if (!is_float(tensor.dtype())) return fmt::format("{}", fmt::join(tensor.integers(), separator));
  std::string text;
  for (const double value : tensor.doubles()) {
    text += text.empty() ? "" : separator;
    if (as_json && !std::isfinite(value))
      text += "null";
    else
      text += tensor.dtype() == DType::kFloat64 ? fmt::to_string(value) : fmt::to_string(static_cast<float>(value));
  }
  return text;
}

}  // namespace

void report_layers(const TrtexecFlags& flags, const Interface& interface, std::span<const LayerInfo> layers) {
  const bool detailed = flags.verbosity == "detailed";
  Json all = {{"Layers", Json::array()}, {"Bindings", Json::array()}};
  std::string text = "Layer Information:\nLayers:\n";
  for (const LayerInfo& layer : layers.first(flags.verbosity == "none" ? 0 : layers.size())) {
    const std::string name = name_of(layer);
    const size_t bracket = std::min(layer.shape.find('['), layer.shape.size());
    const Json output = {{"Name", name},
                         {"Dimensions", Json::parse(layer.shape.substr(bracket), nullptr, false)},
                         {"Format/Datatype", layer.shape.substr(0, bracket)}};
    const Json details = {{"Name", name},
                          {"LayerType", layer.op},
                          {"Inputs", Json::array()},
                          {"Outputs", output["Dimensions"].is_array() ? Json::array({output}) : Json::array()},
                          {"TacticName", layer.tactic}};
    all["Layers"].push_back(detailed ? details : Json(name));
    text += detailed || flags.verbose ? fmt::format("Name: {}, LayerType: {}, Outputs: {}, TacticName: {}\n", name,
                                                    layer.op, layer.shape, layer.tactic)
                                      : name + "\n";
  }
  text += "Bindings:\n";
  for (const std::vector<TensorInfo>* tensors : {&interface.inputs, &interface.outputs})
    for (const TensorInfo& tensor : *tensors) {
      all["Bindings"].push_back(tensor.name);
      text += tensor.name + "\n";
    }
  if (flags.dump_layers || flags.verbose) log_info(text);
  if (!flags.export_layers.empty()) write_file(flags.export_layers, json_text(all) + "\n");
}

void report_trace(const TrtexecFlags& flags, const Trace& trace) {
  const std::span queries = trace.queries;
  const double wall = trace.wall_seconds();
  std::string text = fmt::format(
      "Warmup completed {} queries over {:g} ms\nTiming trace has {} queries over {:g} s\n\n=== Trace details ===\n"
      "Trace averages of {} runs:\n",
      trace.warm_up_queries, flags.warm_up_ms, queries.size(), wall, flags.average_runs);
  for (size_t first = 0; first + flags.average_runs <= queries.size(); first += flags.average_runs) {
    const std::span group = queries.subspan(first, flags.average_runs);
    text += fmt::format("Average on {} runs - GPU latency: {:g} ms - Host latency: {:g} ms (enqueue {:g} ms)\n",
                        group.size(), mean(column(group, &Query::compute)), mean(column(group, &Query::latency)),
                        mean(column(group, &Query::enqueue)));
  }
  const auto statistics = [&](auto field) { return statistics_text(column(queries, field), flags.percentiles); };
  text += fmt::format(
      "\n=== Performance summary ===\nThroughput: {:g} qps\nLatency: {}\nEnqueue Time: {}\nH2D Latency: {}\n"
      "GPU Compute Time: {}\nD2H Latency: {}\nTotal Host Walltime: {:g} s\nTotal GPU Compute Time: {:g} s\n",
      static_cast<double>(queries.size()) / wall, statistics(&Query::latency), statistics(&Query::enqueue),
      statistics(&Query::h2d), statistics(&Query::compute), statistics(&Query::d2h), wall,
      sum(column(queries, &Query::compute)) / 1e3);
  log_info(text);
  export_list(flags.export_times, queries.size(), [&](size_t index) -> Json {
    const Query& query = queries[index];
    return {{"startEnqMs", query.started},
            {"endEnqMs", query.started + query.enqueue},
            {"startH2dMs", query.start},
            {"endH2dMs", query.start + query.h2d},
            {"startComputeMs", query.computed - query.compute},
            {"endComputeMs", query.computed},
            {"startD2hMs", query.computed},
            {"endD2hMs", query.end()},
            {"h2dMs", query.h2d},
            {"computeMs", query.compute},
            {"d2hMs", query.d2h},
            {"latencyMs", query.latency()}};
  });
}

void report_tensors(const TrtexecFlags& flags, const Interface& interface, Tensors inputs, Context& context) {
  if (!flags.dump_output && !flags.dump_bindings && flags.export_output.empty()) return;
  context.enqueue();
  const std::vector<Tensor> outputs = context.outputs();
  for (size_t i = 0; flags.dump_bindings && i < inputs.size(); ++i)
    write_binding(interface.inputs[i].name, "input", inputs[i]);
  if (flags.dump_output) log_info("Output Tensors:");
  std::string json;
  for (size_t i = 0; i < outputs.size(); ++i) {
    const std::string &name = interface.outputs[i].name, dimensions = dimensions_text(outputs[i].shape());
    if (flags.dump_bindings) write_binding(name, "output", outputs[i]);
    if (flags.dump_output) log_info(fmt::format("{}: ({})\n{}", name, dimensions, values_text(outputs[i], " ", false)));
    if (flags.export_output.empty()) continue;
    json += fmt::format("{}\n{{\"name\":{},\"dimensions\":\"{}\",\"values\":[{}]}}", i == 0 ? "" : ",", json_text(name),
                        dimensions, values_text(outputs[i], ",", true));
  }
  if (!flags.export_output.empty()) write_file(flags.export_output, "[" + json + "\n]\n");
}

void report_profile(const TrtexecFlags& flags, Context& context) {
  if (!flags.dump_profile && flags.export_profile.empty()) return;
  std::vector<std::string> names;
  std::vector<std::vector<double>> times;
  std::vector<double> totals(kProfileRuns);
  for (double& total : totals) {
    const std::vector<Context::LayerTime> layers = context.profile();
    for (size_t i = 0; i < layers.size(); ++i) {
      if (i == names.size()) names.push_back(name_of(layers[i].layer));
      times.resize(names.size());
      total += times[i].emplace_back(1e3 * layers[i].seconds);
    }
  }
  const auto share = [&](std::span<const double> values) {
    return sum(totals) > 0 ? 100 * sum(values) / sum(totals) : 0;
  };
  const auto row = [&](const std::vector<double>& values, std::string_view name) {
    return fmt::format("{:12.2f}{:12.4f}{:12.4f}{:12.1f}   {}\n", sum(values), mean(values), median(values),
                       share(values), name);
  };
  std::string text = fmt::format("\n=== Profile ({} iterations ) ===\n{:>12}{:>12}{:>12}{:>12}   Layer\n", kProfileRuns,
                                 "Time(ms)", "Avg.(ms)", "Median(ms)", "Time(%)");
  for (size_t i = 0; i < names.size(); ++i) text += row(times[i], names[i]);
  if (flags.dump_profile) log_info(text + row(totals, "Total"));
  export_list(flags.export_profile, names.size() + 1, [&](size_t index) -> Json {
    if (index == 0) return {{"count", kProfileRuns}};
    const std::vector<double>& values = times[index - 1];
    return {{"name", names[index - 1]},
            {"timeMs", sum(values)},
            {"averageMs", mean(values)},
            {"medianMs", median(values)},
            {"percentage", share(values)}};
  });
}

}  // namespace planish::cli
