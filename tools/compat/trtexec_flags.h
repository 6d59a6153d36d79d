// The flags of trtexec 8, 10 and 11 together.
#pragma once

#include <set>

#include "flags/model.h"

namespace planish::cli {

struct TrtexecFlags {
  bool help = false;
  std::string onnx, load_engine, save_engine;
  std::vector<std::string> plugins;
  std::vector<std::string> ignored;  // A warning for each flag that has no effect.

  // Building. Names of inputs may hold a "*".
  std::vector<Profile> profiles = {{}};
  std::set<std::string> precisions;  // "fp16", "int8", ..., "best".
  bool tf32 = true;
  bool strongly_typed = false;
  std::string constraints = "none";
  using LayerTypes = std::vector<std::pair<std::string, DType>>;  // By name, in order.
  LayerTypes layer_precisions, layer_outputs;
  std::string calibration_cache;
  std::vector<DType> input_types, output_types;  // None, one for all, or one for each.
  std::optional<int64_t> workspace;
  int level = 3;
  std::string timing_cache;
  std::string verbosity = "layer_names_only";
  std::string first_build_flag;
  int device = 0;

  // Running.
  bool skip_inference = false;
  Shapes shapes;
  int use_profile = 0;
  std::map<std::string, std::string> input_files;
  double warm_up_ms = 200, duration_s = 3, sleep_ms = 0, idle_ms = 0;
  int iterations = 10;
  int streams = 1;
  bool transfers = true;
  bool overlap = true;

  // Reporting.
  bool verbose = false;
  int average_runs = 10;
  std::vector<double> percentiles = {90, 95, 99};
  bool dump_output = false, dump_profile = false, dump_layers = false, dump_bindings = false;
  std::string export_times, export_profile, export_output, export_layers;
};

// Throws UsageError.
TrtexecFlags parse_trtexec_flags(std::span<char* const> arguments);
std::string trtexec_help();

std::string trtexec_name_of(DType dtype);  // "fp32", "int64".

}  // namespace planish::cli
