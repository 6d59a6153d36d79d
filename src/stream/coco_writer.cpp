#include "stream/coco_writer.h"

#include <algorithm>
#include <cerrno>
#include <charconv>
#include <cstring>
#include <filesystem>
#include <set>

#include "base/error.h"
#include "stream/formats.h"

namespace planish::stream {
namespace {

// Of COCO's ids from 1 to 90, those whose classes it never labelled.
constexpr int64_t kUnusedIds[] = {12, 26, 29, 30, 45, 66, 68, 69, 71, 83};
constexpr size_t kCocoClasses = 80;

std::optional<int64_t> id_in_name(const Source& source) {
  const std::string stem = std::filesystem::path(source.name).stem();
  int64_t id = 0;
  const auto [end, error] = std::from_chars(stem.data(), stem.data() + stem.size(), id);
  return source.kind == Source::Kind::kPicture && error == std::errc() && *end == 0 ? std::optional(id) : std::nullopt;
}

// Darknet spells a few of the names in its own way, so the first and the last decide.
bool are_cocos(const vision::Names& names) {
  const vision::Names coco = vision::default_names(kCocoClasses);
  return names.size() == kCocoClasses && names.front() == coco.front() && names.back() == coco.back();
}

}  // namespace

CocoWriter::CocoWriter(const std::string& path, std::span<const Source> sources, vision::Names names)
    : path_(path), file_(path), images_(std::tmpfile(), std::fclose), names_(std::move(names)) {
  if (!images_) fail("cannot make a temporary file for {}: {}", path, std::strerror(errno));
  const bool cocos = are_cocos(names_);
  // SSD and DETR number their classes by COCO's ids already.
  const int64_t first_id = names_.size() > kCocoClasses && names_[1] == "person" ? 0 : 1;
  for (int64_t id = first_id; category_ids_.size() < names_.size(); ++id)
    if (!cocos || std::ranges::count(kUnusedIds, id) == 0) category_ids_.push_back(id);
  std::set<int64_t> seen;
  named_by_ids_ = std::ranges::all_of(sources, [&](const Source& source) {
    const std::optional<int64_t> id = id_in_name(source);
    return id && seen.insert(*id).second;
  });
  file_.write(R"({"info":{},"annotations":[)");
}

void CocoWriter::add(const Frame& frame) {
  const int64_t image_id = named_by_ids_ ? *id_in_name(*frame.source) : image_count_ + 1;
  static_cast<void>(
      std::fputs(((image_count_++ > 0 ? ",\n" : "\n") + coco_image(frame, image_id)).c_str(), images_.get()));
  std::string text;
  for (size_t i = 0; i < frame.detections.size(); ++i) {
    text += annotation_count_++ > 0 ? ",\n" : "\n";
    text += coco_annotation(frame, i, annotation_count_, image_id, category_ids_[frame.detections[i].class_id]);
  }
  file_.write(text);
}

void CocoWriter::finish() {
  file_.write("\n],\"images\":[");
  if (std::fseek(images_.get(), 0, SEEK_SET) != 0 || std::ferror(images_.get()) != 0)
    fail("cannot write a temporary file for {}: {}", path_, std::strerror(errno));
  char buffer[1 << 14];
  while (const size_t count = std::fread(buffer, 1, sizeof buffer, images_.get())) file_.write({buffer, count});
  std::string text = "\n],\"categories\":[";
  for (size_t i = 0; i < names_.size(); ++i)
    text += (i > 0 ? ",\n" : "\n") + coco_category(category_ids_[i], names_[i]);
  file_.write(text + "\n]}\n");
  file_.commit();
}

}  // namespace planish::stream
