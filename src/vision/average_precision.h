// COCO's average precision of boxes, as pycocotools computes it with its defaults, over objects of all sizes.
#pragma once

#include <bitset>
#include <span>

#include "vision/dataset.h"

namespace planish::vision {

struct Prediction {
  Rectangle box;
  int category = 0;
  double score = 0;
};

struct AveragePrecision {
  double at_50 = 0;     // Where a box must overlap an object by an IoU of 0.5 to find it.
  double at_50_95 = 0;  // The mean over 0.5, 0.55, ... 0.95.
};

class Scorer {
 public:
  static constexpr int kThresholds = 10;

  explicit Scorer(size_t categories) : tallies_(categories) {}

  // One picture. Of boxes with equal scores, the one that comes first ranks first.
  void add(std::span<const Label> labels, std::vector<Prediction> predictions);

  int64_t objects(size_t category) const { return tallies_[category].objects; }  // Crowds do not count.
  AveragePrecision of(size_t category) const;                                    // It must have objects.
  AveragePrecision mean() const;                                                 // Over those that have.

 private:
  struct Outcome {
    double score;
    std::bitset<kThresholds> found;  // An object, at each threshold.
    std::bitset<kThresholds> in_crowd;
  };
  struct Tally {
    int64_t objects = 0;
    std::vector<Outcome> outcomes;
  };

  std::vector<Tally> tallies_;
};

}  // namespace planish::vision
