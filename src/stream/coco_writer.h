// Results as a COCO data set, written as they come, so that memory does not grow with them.
#pragma once

#include <cstdio>

#include "base/file.h"
#include "stream/frame.h"
#include "vision/names.h"

namespace planish::stream {

// The ids are those of the COCO data set where they can be, so that its annotations can score the results: an image's
// is its file's name if all are named by distinct numbers, and a category's is COCO's if the classes are.
class CocoWriter {
 public:
  CocoWriter(const std::string& path, std::span<const Source> sources, vision::Names names);

  void add(const Frame& frame);
  void finish();  // Only then does the file appear.

 private:
  std::string path_;
  AtomicFile file_;
  std::unique_ptr<FILE, int (*)(FILE*)> images_;  // Their list waits here for that of the annotations to end.
  vision::Names names_;
  std::vector<int64_t> category_ids_;
  bool named_by_ids_ = false;
  int64_t image_count_ = 0, annotation_count_ = 0;
};

}  // namespace planish::stream
