#include "vision/average_precision.h"

#include <algorithm>
#include <map>

#include "base/error.h"

namespace planish::vision {
namespace {

constexpr int kMostBoxes = 100;  // Of one category in one picture.
constexpr int kRecalls = 101;

// Rounded as numpy.linspace rounds: a recall of exactly 7/10 falls short of its 0.7.
double spaced(double first, double last, int count, int index) {
  return index == count - 1 ? last : index * ((last - first) / (count - 1)) + first;
}

// With a crowd, what counts is how much of the box lies in it.
double overlap(const Rectangle& a, const Label& label) {
  const Rectangle& b = label.box;
  const double width = std::min(a.x + a.width, b.x + b.width) - std::max(a.x, b.x);
  const double height = std::min(a.y + a.height, b.y + b.height) - std::max(a.y, b.y);
  if (width <= 0 || height <= 0) return 0;
  const double shared = width * height;
  return shared / (label.crowd ? a.width * a.height : a.width * a.height + b.width * b.height - shared);
}

// The mean, over evenly spaced recalls, of the best precision at that recall or a higher one. `precisions` has the
// precision as each object was found.
double area_under_curve(std::vector<double> precisions, int64_t objects) {
  for (size_t i = precisions.size(); i-- > 1;) precisions[i - 1] = std::max(precisions[i - 1], precisions[i]);
  double sum = 0;
  size_t at = 0;
  for (int step = 0; step < kRecalls; ++step) {
    while (static_cast<double>(at + 1) / static_cast<double>(objects) < spaced(0, 1, kRecalls, step)) ++at;
    if (at < precisions.size()) sum += precisions[at];
  }
  return sum / kRecalls;
}

}  // namespace

void Scorer::add(std::span<const Label> labels, std::vector<Prediction> predictions) {
  for (const Label& label : labels) tallies_[label.category].objects += label.crowd ? 0 : 1;
  std::ranges::stable_sort(predictions, std::greater(), &Prediction::score);
  std::map<int, int> ranks;
  std::vector<std::bitset<kThresholds>> taken(labels.size());
  for (const Prediction& prediction : predictions) {
    if (++ranks[prediction.category] > kMostBoxes) continue;
    std::vector<std::pair<size_t, double>> overlaps;
    for (size_t i = 0; i < labels.size(); ++i)
      if (labels[i].category == prediction.category) overlaps.emplace_back(i, overlap(prediction.box, labels[i]));
    Outcome outcome{prediction.score};
    for (int t = 0; t < kThresholds; ++t) {
      // It takes the free object that it overlaps most, and the last of equals.
      const double threshold = spaced(0.5, 0.95, kThresholds, t);
      std::pair<size_t, double> best = {labels.size(), threshold};
      for (const auto& [i, iou] : overlaps) {
        if (labels[i].crowd && iou >= threshold) outcome.in_crowd.set(t);
        if (!labels[i].crowd && !taken[i][t] && iou >= best.second) best = {i, iou};
      }
      if (best.first == labels.size()) continue;
      taken[best.first].set(t);
      outcome.found.set(t);
    }
    tallies_[prediction.category].outcomes.push_back(outcome);
  }
}

AveragePrecision Scorer::of(size_t category) const {
  Tally tally = tallies_[category];
  PLANISH_ASSERT(tally.objects > 0);
  std::ranges::stable_sort(tally.outcomes, std::greater(), &Outcome::score);
  AveragePrecision result;
  for (int t = 0; t < kThresholds; ++t) {
    std::vector<double> precisions;
    double boxes = 0;
    for (const Outcome& outcome : tally.outcomes) {
      if (outcome.found[t] || !outcome.in_crowd[t]) ++boxes;
      if (outcome.found[t]) precisions.push_back(static_cast<double>(precisions.size() + 1) / boxes);
    }
    const double area = area_under_curve(std::move(precisions), tally.objects);
    if (t == 0) result.at_50 = area;
    result.at_50_95 += area / kThresholds;
  }
  return result;
}

AveragePrecision Scorer::mean() const {
  AveragePrecision sum;
  double count = 0;
  for (size_t category = 0; category < tallies_.size(); ++category) {
    if (objects(category) == 0) continue;
    const AveragePrecision own = of(category);
    sum = {sum.at_50 + own.at_50, sum.at_50_95 + own.at_50_95};
    ++count;
  }
  return count == 0 ? sum : AveragePrecision{sum.at_50 / count, sum.at_50_95 / count};
}

}  // namespace planish::vision
