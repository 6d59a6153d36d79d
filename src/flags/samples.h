// The user's sample data, for `verify` and for --calib.
#pragma once

#include "accuracy/survey.h"
#include "flags/inputs.h"
#include "vision/options.h"

namespace planish::cli {

struct Samples {
  std::vector<std::string> names;
  std::vector<accuracy::Sample> sets;

  void add(std::string name, InputSet set);
};

// Whether an argument is an .npy or .npz file, or a folder that has some.
bool names_tensors(const std::string& argument);

// `arguments` are as for --input.
Samples tensor_samples(const Blueprint& blueprint, std::span<const std::string> arguments);
// Each may also be an .npz file with every input, or a folder of such samples. A tensor that holds several of the
// model's fixed batches counts as that many.
Samples stored_samples(const Blueprint& blueprint, std::span<const std::string> arguments);
// The first `most` pictures of these files, folders and globs, with the detector's pre-processing. Fails if there is
// none.
Samples picture_samples(const Blueprint& blueprint, std::span<const std::string> sources,
                        const vision::DetectOptions& options, size_t most);

}  // namespace planish::cli
