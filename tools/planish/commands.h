// The commands and their flags. Each returns the exit status, or throws.
#pragma once

#include "planish/model.h"
#include "vision/detector.h"

namespace planish::cli {

inline constexpr int kDone = 0;
inline constexpr int kBadInput = 1;  // A bad model, file or input.
inline constexpr int kBadUsage = 2;

struct BuildFlags {
  std::string output;
};

struct RunFlags {
  std::vector<std::string> inputs;  // NAME=FILE
  std::string output_dir;
};

struct BenchFlags {
  std::vector<std::string> inputs;  // NAME=FILE
  int runs = 0;                     // 0: as many as fit in `seconds`.
  double seconds = 2;
  double warmup = 0.2;  // In seconds.
  bool profile = false;
};

struct DetectFlags {
  std::vector<std::string> sources;
  std::string names_file;
  std::string save_dir;
  vision::DetectOptions options;
};

int build(const CommonFlags& common, const BuildFlags& flags);
int run(const CommonFlags& common, const RunFlags& flags);
int bench(const CommonFlags& common, const BenchFlags& flags);
int inspect(const CommonFlags& common);
int detect(const CommonFlags& common, DetectFlags flags);

// Parses the arguments and runs the command that they name.
int dispatch(int argc, char** argv);

}  // namespace planish::cli
