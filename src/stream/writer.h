// The pipeline's last stage: track ids, and the files of results.
#pragma once

#include <map>

#include "base/thread_pool.h"
#include "stream/coco_writer.h"
#include "stream/tracker.h"
#include "stream/video_writer.h"
#include "vision/font.h"

namespace planish::stream {

// An empty path means that nothing of that kind is written.
struct WriteOptions {
  std::string annotated_folder;
  std::string yolo_folder;
  bool yolo_scores = false;
  std::string coco_file;
  std::string font_file;  // Empty: the built-in one.
  // Within each video, and among the pictures of each folder.
  bool track = false;
};

class Writer {
 public:
  // Makes the folders, and checks that it can write there. The sources must outlive it.
  Writer(std::span<const Source> sources, vision::Names names, vision::Task task, WriteOptions options, int threads);

  // Takes frames in the reader's order, and sets their `tracks` and `saved`.
  void write(std::span<Frame> frames);
  // Completes the files that are still open. Without it they do not appear.
  void finish();

 private:
  struct Sequence {
    Tracker tracker;
    int64_t pictures = 0;
  };

  void track(Frame& frame);
  void write_own_files(Frame& frame) const;
  void write_shared_files(const Frame& frame);

  std::span<const Source> sources_;
  vision::Names names_;
  vision::Task task_;
  WriteOptions options_;
  vision::Font font_;
  std::vector<std::string> destinations_;  // By source.
  ThreadPool pool_;
  std::map<std::string, Sequence> sequences_;
  std::map<const Source*, VideoWriter> videos_;
  std::optional<CocoWriter> coco_;
};

}  // namespace planish::stream
