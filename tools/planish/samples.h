// The user's sample data, for `verify` and for `build --calib`.
#pragma once

#include "planish/inputs.h"
#include "vision/options.h"

namespace planish::cli {

struct Samples {
  std::vector<std::string> names;
  std::vector<InputSet> sets;
};

// `arguments` are as for --input.
Samples tensor_samples(const Blueprint& blueprint, std::span<const std::string> arguments);
// The first `most` pictures of these files, folders and globs, with the detector's pre-processing. Fails if there is
// none.
Samples picture_samples(const Blueprint& blueprint, std::span<const std::string> sources,
                        const vision::DetectOptions& options, size_t most);

}  // namespace planish::cli
