// Labelled pictures, to score a detector on. docs/eval.md describes the layouts.
#pragma once

#include <string>
#include <vector>

#include "vision/image.h"

namespace planish::vision {

// As COCO writes a box: its top left corner and its size.
struct Rectangle {
  double x = 0;
  double y = 0;
  double width = 0;
  double height = 0;
};

struct Label {
  Rectangle box;
  int category = 0;    // An index into Dataset::categories.
  bool crowd = false;  // Many objects in one box. Finding them neither helps nor hurts.
};

struct Sample {
  std::string path;
  std::string id;  // In results: COCO's image_id, else the file's name without its extension.
  Size size;       // What the labels were drawn on, if they say.
  std::vector<Label> labels;
  bool id_is_text = false;  // Even if it has only digits.
};

struct Category {
  int64_t id = 0;  // As the labels write it.
  std::string name;
};

struct Dataset {
  std::string source;  // Where the pictures were found.
  std::vector<Sample> samples;
  std::vector<Category> categories;  // By rising id.
  bool relative = false;             // Whether boxes are in parts of their picture's width and height, not in pixels.
};

struct DatasetOptions {
  std::string split = "val";         // Of a YAML file, or of a folder that has several.
  std::string images;                // The folder of a COCO file's pictures. Empty: look for it.
  std::vector<std::string> classes;  // What the numbers in YOLO labels mean, unless the data set says.
};

// From a folder, a YAML file, a list of pictures or a COCO JSON file. Fails, naming the file and the line, on a bad
// label, and if there is no object at all.
Dataset load_dataset(const std::string& path, const DatasetOptions& options);
Dataset load_yolo_dataset(const std::string& path, const DatasetOptions& options);
Dataset load_coco_dataset(const std::string& path, const DatasetOptions& options);

// For each of a model's classes, the index of the category that it finds, or -1. Fails if they cannot be paired.
std::vector<int> pair_classes(const std::vector<std::string>& classes, const Dataset& dataset);

}  // namespace planish::vision
