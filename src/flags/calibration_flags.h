// The flags that give a build sample data: to calibrate int8, or to keep fp16 from overflowing.
#pragma once

#include "accuracy/calibration.h"
#include "accuracy/overflow.h"
#include "flags/model.h"
#include "flags/samples.h"

namespace planish::cli {

struct Calibration {
  Samples samples;
  std::optional<std::vector<accuracy::Overflow>> overflows;  // For fp16 with samples.
};

class CalibrationFlags {
 public:
  void add_to(Grammar& grammar);
  bool has_samples() const { return !sources_.empty(); }
  const std::string& cache() const { return cache_; }
  bool has_pictures() const;
  // Measures or reads what the precision needs, and puts it in the blueprint. `detector` pre-processes pictures.
  Calibration apply(OpenModel& model, const vision::DetectOptions& detector) const;

 private:
  std::vector<std::string> sources_;
  std::string method_;
  std::string cache_;
  int most_images_ = 128;
};

}  // namespace planish::cli
