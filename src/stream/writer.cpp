#include "stream/writer.h"

#include <algorithm>
#include <filesystem>

#include "base/error.h"
#include "base/log.h"
#include "stream/formats.h"
#include "vision/annotate.h"

namespace planish::stream {
namespace {

namespace fs = std::filesystem;

std::string with_its_folder_made(const fs::path& file) {
  std::error_code error;
  if (file.has_parent_path()) fs::create_directories(file.parent_path(), error);
  if (error) fail("cannot create the folder {}: {}", file.parent_path().native(), error.message());
  return file;
}

void require_writable(const fs::path& file) { const AtomicFile trial(with_its_folder_made(file)); }

}  // namespace

Writer::Writer(std::span<const Source> sources, vision::Names names, vision::Task task, WriteOptions options,
               int threads)
    : sources_(sources),
      names_(std::move(names)),
      task_(task),
      options_(std::move(options)),
      font_(options_.font_file.empty() ? vision::Font() : vision::Font(options_.font_file)),
      pool_(options_.annotated_folder.empty() && options_.yolo_folder.empty() ? 1 : threads) {
  if (options_.track && task == vision::Task::kClassify)
    fail("the model is a classifier, so it has no objects to track");
  if (!options_.annotated_folder.empty()) destinations_ = destinations_for(sources, options_.annotated_folder);
  const auto undrawable = std::ranges::find_if(names_, [&](const auto& name) { return !font_.has_glyphs_for(name); });
  if (!destinations_.empty() && undrawable != names_.end())
    notice(fmt::format("the font lacks some letters of \"{}\"; pass --font with one that has them", *undrawable));
  for (const std::string& folder : {options_.annotated_folder, options_.yolo_folder})
    if (!folder.empty()) require_writable(fs::path(folder) / ".planish");
  if (options_.coco_file.empty()) return;
  for (const Source& source : sources)
    if (std::error_code error; fs::equivalent(source.location, options_.coco_file, error))
      fail("writing {} would overwrite a source. Choose another name", options_.coco_file);
  require_writable(options_.coco_file);
}

void Writer::write(std::span<Frame> frames) {
  if (!options_.coco_file.empty() && !coco_) coco_.emplace(options_.coco_file, sources_, names_);
  if (options_.track)
    for (Frame& frame : frames) track(frame);
  pool_.for_each(std::ssize(frames), [&](int64_t i, int /*thread*/) { write_own_files(frames[i]); });
  for (const Frame& frame : frames) write_shared_files(frame);
}

void Writer::finish() {
  for (; !videos_.empty(); videos_.erase(videos_.begin())) videos_.begin()->second.finish();
  if (coco_) coco_->finish();
}

void Writer::track(Frame& frame) {
  const std::string key =
      frame.is_picture() ? fs::path(frame.source->location).parent_path().native() + "/" : frame.source->stem;
  if (frame.image) {
    Sequence& sequence = sequences_[key];
    frame.tracks = sequence.tracker.update(frame.detections, frame.is_picture() ? sequence.pictures++ : frame.index);
  } else if (!frame.is_picture()) {
    sequences_.erase(key);
  }
}

void Writer::write_own_files(Frame& frame) const {
  if (!frame.image) return;
  if (!options_.yolo_folder.empty()) {
    const std::string name = frame.source->stem + (frame.is_picture() ? "" : fmt::format("_{:06}", frame.index));
    write_file(with_its_folder_made(fs::path(options_.yolo_folder) / (name + ".txt")),
               yolo_text(frame, names_, task_, options_.yolo_scores));
  }
  if (destinations_.empty()) return;
  frame.saved = destinations_[frame.source - sources_.data()];
  vision::annotate(*frame.image, frame.detections, names_, task_, frame.tracks, font_);
  if (frame.is_picture()) vision::save_image(*frame.image, with_its_folder_made(frame.saved));
}

void Writer::write_shared_files(const Frame& frame) {
  if (!frame.image) {
    if (const auto video = videos_.extract(frame.source)) video.mapped().finish();
    return;
  }
  if (coco_) coco_->add(frame);
  if (frame.saved.empty() || frame.is_picture()) return;
  if (!videos_.contains(frame.source))
    videos_.try_emplace(frame.source, with_its_folder_made(frame.saved), frame.image->size(), frame.rate);
  videos_.at(frame.source).write(*frame.image, frame.time);
}

}  // namespace planish::stream
