// Runs a detector over a labelled data set, for `eval` and for a build's accuracy budget.
#pragma once

#include "flags/model.h"
#include "vision/average_precision.h"
#include "vision/detector.h"

namespace planish::cli {

// Average precision rewards even unlikely boxes, so validation keeps nearly all, unless `options` say otherwise.
vision::DetectOptions for_validation(vision::DetectOptions options);

struct ScoringFlags {
  std::string dataset;
  vision::DatasetOptions dataset_options;
  vision::DetectOptions options = for_validation({});
};

class Scoring {
 public:
  struct Result {
    vision::Scorer scorer;
    int64_t pictures = 0;  // That could be read. The others are reported.
    BuildReport report;
  };
  using Record = std::function<void(const vision::Sample&, std::span<const vision::Prediction>)>;

  Scoring(OpenModel model, const std::string& model_name, const ScoringFlags& flags);

  const vision::Dataset& dataset() const { return dataset_; }
  Result run(const Record& record = {}) const;

 private:
  OpenModel model_;
  vision::Detector detector_;
  vision::Dataset dataset_;
  std::vector<int> categories_;
};

}  // namespace planish::cli
