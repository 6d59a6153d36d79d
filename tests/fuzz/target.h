// The parsers that are fuzzed. docs/fuzzing.md says what the input of each is.
#pragma once

#include <optional>

#include "engine/blueprint.h"
#include "fuzz/mutations.h"

namespace planish::fuzz {

struct FuzzTarget {
  std::string_view name;
  // Returns, or throws an Error. Any other exception is a finding, so a target checks its results with PLANISH_ASSERT.
  void (*read)(std::string_view input);
  Mutation mutate;
};

const FuzzTarget& target_named(std::string_view name);
// Makes the limits on work and memory so low that whatever keeps within them is quick.
void lower_limits();
// The message of the error, if the input is refused.
std::optional<std::string> refusal_of(const FuzzTarget& target, std::string_view input);

void read_onnx(std::string_view input);
void read_engine(std::string_view input);
void read_timings(std::string_view input);
void read_calibration(std::string_view input);
void read_darknet(std::string_view input);
void read_npy(std::string_view input);
void read_labels(std::string_view input);

// The rest is for those functions.

// Lowers and optimises each stage. One that is small enough also runs through the references.
void compile(const onnx::Model& model, const TensorRanges& ranges = {});
// What lies before the first zero byte, and what lies after it.
std::pair<std::string_view, std::string_view> halves_of(std::string_view input);
// Writes a file in a folder that lasts as long as the process, and returns its path.
std::string scratch_file(const std::string& name, std::string_view contents);

}  // namespace planish::fuzz
