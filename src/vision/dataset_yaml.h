// The YAML file that describes a data set to YOLOv5, YOLOv7 and ultralytics.
#pragma once

#include <map>

#include "import/config/yaml.h"

namespace planish::vision {

struct DatasetYaml {
  std::vector<std::string> names;                          // By class number. Empty if it has none.
  std::string root;                                        // Its `path`, as written.
  std::map<std::string, std::vector<std::string>> splits;  // For train, val and test: folders, or lists of files.
  bool has_key_points = false;
};

// Errors name the file and the line.
DatasetYaml read_dataset_yaml(const std::string& path);

}  // namespace planish::vision
