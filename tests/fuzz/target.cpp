#include "fuzz/target.h"

#include <fstream>

#include "base/log.h"
#include "base/memory_limit.h"
#include "import/onnx/limits.h"
#include "support/scratch_folder.h"

namespace planish::fuzz {

const FuzzTarget& target_named(std::string_view name) {
  static constexpr FuzzTarget kTargets[] = {
      {"onnx", read_onnx, mutate_model},      {"engine", read_engine, mutate_text},
      {"timings", read_timings, mutate_text}, {"calibration", read_calibration, mutate_text},
      {"darknet", read_darknet, mutate_text}, {"npy", read_npy, mutate_text},
      {"labels", read_labels, mutate_text}};
  for (const FuzzTarget& target : kTargets)
    if (target.name == name) return target;
  fail("there is no fuzz target \"{}\": docs/fuzzing.md lists them", name);
}

void lower_limits() {
  onnx::work_limits = {.nodes = 1000,
                       .tensors = 4000,
                       .function_bytes = 1 << 18,
                       .trips = 40,
                       .table_elements = 1 << 15,
                       .window_reads = 1 << 16};
  largest_host_allocation() = 1 << 18;
  set_listener({.notice = [](std::string_view) {}});
}

std::optional<std::string> refusal_of(const FuzzTarget& target, std::string_view input) {
  try {
    target.read(input);
    return std::nullopt;
  } catch (const Error& error) {
    return error.what();
  }
}

std::pair<std::string_view, std::string_view> halves_of(std::string_view input) {
  const size_t zero = input.find('\0');
  return {input.substr(0, zero), zero == std::string_view::npos ? "" : input.substr(zero + 1)};
}

std::string scratch_file(const std::string& name, std::string_view contents) {
  static const testing::ScratchFolder folder;
  const std::filesystem::path path = folder.path() / name;
  if (!std::filesystem::remove(path)) std::filesystem::create_directories(path.parent_path());
  PLANISH_ASSERT(std::ofstream(path, std::ios::binary).write(contents.data(), std::ssize(contents)).flush().good());
  return path;
}

}  // namespace planish::fuzz
