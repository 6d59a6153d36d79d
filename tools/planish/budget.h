// The accuracy budget of an int8 build.
#pragma once

#include "accuracy/sensitivity.h"
#include "flags/samples.h"
#include "planish/scoring.h"

namespace planish::cli {

struct Spending {
  std::vector<accuracy::Sensitivity> lifted;  // Back to floating point.
  double loss = 0;                            // The drop in mAP50-95, or the error.
  double allowed = 0;
  std::optional<double> reference_map;  // In fp32.
  double run_seconds = 0;
};

class BudgetFlags {
 public:
  void add_to(Grammar& grammar);
  bool given() const { return most_drop_ > 0 || most_error_ > 0; }
  void require_consistent(const Blueprint& blueprint, bool has_samples) const;

  // Lifts as few layers of the model as keep it within the budget, which is measured on tuned engines. `detector` says
  // how the model takes pictures and gives boxes.
  Spending meet(OpenModel& model, const CommonFlags& common, const Samples& samples,
                const vision::DetectOptions& detector) const;

 private:
  double most_drop_ = 0;
  double most_error_ = 0;
  std::string dataset_;
};

}  // namespace planish::cli
