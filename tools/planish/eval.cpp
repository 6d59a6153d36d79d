// planish eval: how well a detector finds the labelled objects of a data set.
#include <filesystem>

#include "flags/detector_flags.h"
#include "planish/commands.h"
#include "planish/console.h"
#include "planish/json.h"
#include "planish/scoring.h"
#include "planish/text.h"

namespace planish::cli {
namespace {

constexpr int kDecimals = 6;

struct EvalFlags : ScoringFlags {
  std::string results_file;
};

// The boxes that were scored, as pycocotools' loadRes() takes them.
class ResultsFile {
 public:
  ResultsFile(const std::string& path, const vision::Dataset& dataset) : dataset_(dataset), file_(path) {
    file_.write("[");
  }

  void add(const vision::Sample& sample, std::span<const vision::Prediction> predictions) {
    const std::optional<int64_t> number = number_within<int64_t>(sample.id, 0, INT64_MAX);
    std::string text;
    for (const auto& [box, category, score] : predictions) {
      const Json entry = {{"image_id", number && !sample.id_is_text ? Json(*number) : Json(sample.id)},
                          {"category_id", dataset_.categories[category].id},
                          {"bbox", {box.x, box.y, box.width, box.height}},
                          {"score", score}};
      text += (entries_++ > 0 ? ",\n" : "\n") + entry.dump(-1, ' ', false, Json::error_handler_t::replace);
    }
    file_.write(text);
  }

  void finish() {
    file_.write("\n]\n");
    file_.commit();
  }

 private:
  const vision::Dataset& dataset_;
  AtomicFile file_;
  int64_t entries_ = 0;
};

void print_scores(const vision::Dataset& dataset, const vision::Scorer& scorer, int64_t pictures,
                  const BuildReport& report, bool as_json) {
  Json classes = Json::array();
  std::vector<std::vector<std::string>> rows = {{"Class", "Objects", "mAP50", "mAP50-95"}};
  const auto add_row = [&rows](const std::string& name, int64_t objects, vision::AveragePrecision score) {
    rows.push_back(
        {name, std::to_string(objects), fmt::format("{:.4f}", score.at_50), fmt::format("{:.4f}", score.at_50_95)});
  };
  int64_t objects = 0;
  for (size_t i = 0; i < dataset.categories.size(); ++i) {
    if (scorer.objects(i) == 0) continue;
    const vision::AveragePrecision score = scorer.of(i);
    objects += scorer.objects(i);
    add_row(dataset.categories[i].name, scorer.objects(i), score);
    classes.push_back({{"class", dataset.categories[i].id},
                       {"label", dataset.categories[i].name},
                       {"objects", scorer.objects(i)},
                       {"map50", rounded(score.at_50, kDecimals)},
                       {"map50_95", rounded(score.at_50_95, kDecimals)}});
  }
  const vision::AveragePrecision mean = scorer.mean();
  add_row("All classes", objects, mean);
  const auto unread = std::ssize(dataset.samples) - pictures;
  if (!as_json)
    return print(fmt::format("{}: {}{}, on {}\n{}", dataset.source, count_text(pictures, "picture"),
                             unread > 0 ? fmt::format(" and {} unreadable", unread) : "", device_text(report),
                             table_text("<>>>", rows)));
  print_json({{"map50", rounded(mean.at_50, kDecimals)},
              {"map50_95", rounded(mean.at_50_95, kDecimals)},
              {"images", pictures},
              {"unreadable", unread},
              {"objects", objects},
              {"device", report.device},
              {"precision", name_of(report.precision)},
              {"classes", classes}});
}

int eval(const CommonFlags& common, const EvalFlags& flags) {
  const Scoring scoring(open_model(common), common.model, flags);
  std::optional<ResultsFile> results;
  if (std::error_code ignored; std::filesystem::equivalent(flags.results_file, flags.dataset, ignored))
    fail("{} holds the labels. Give --save-detections another path", flags.results_file);
  if (!flags.results_file.empty()) results.emplace(flags.results_file, scoring.dataset());

  const auto [scorer, pictures, report] =
      scoring.run([&](const vision::Sample& sample, std::span<const vision::Prediction> predictions) {
        if (results) results->add(sample, predictions);
      });
  if (pictures == 0) return kBadInput;
  print_scores(scoring.dataset(), scorer, pictures, report, common.json);
  if (results) results->finish();
  return pictures == std::ssize(scoring.dataset().samples) ? kDone : kBadInput;
}

}  // namespace

Action eval_command(Grammar& grammar) {
  const auto flags = std::make_shared<EvalFlags>();
  grammar
      .path("DATASET", "", "A folder with YOLO labels, its YAML, a list of pictures, or a COCO JSON file",
            flags->dataset)
      .required = true;
  grammar.choice("--split", {"val", "test", "train"}, "Which part of the data set (default: val)",
                 flags->dataset_options.split);
  grammar.path("--images", "DIR", "The pictures of a COCO JSON file (default: looked for near it)",
               flags->dataset_options.images);
  grammar.path("--save-detections", "FILE", "Write the boxes that were scored, as COCO results", flags->results_file);
  add_detector_flags(grammar, flags->options);
  return [flags](const CommonFlags& common) { return eval(common, *flags); };
}

}  // namespace planish::cli
