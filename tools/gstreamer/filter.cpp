#include "gstreamer/filter.h"

#include <cmath>

#include "engine/model_file.h"
#include "stream/formats.h"
#include "vision/annotate.h"

namespace planish::gstreamer {
namespace {

Blueprint blueprint_for(const Settings& settings) {
  if (settings.model.empty()) fail("set the element's \"model\" to a model or an engine");
  Blueprint blueprint = load_model_file(settings.model);
  if (settings.precision.empty()) return blueprint;
  blueprint.options.precision = precision_named(settings.precision);
  if (!blueprint.options.precision) fail("precision \"{}\" is not fp32, tf32, fp16, bf16 or int8", settings.precision);
  return blueprint;
}

struct MappedFrame {
  MappedFrame(GstVideoInfo& format, GstBuffer* buffer, GstMapFlags access) {
    if (gst_video_frame_map(&frame, &format, buffer, access) == 0)
      fail("a buffer does not hold the frame that its caps declare");
  }
  MappedFrame(const MappedFrame&) = delete;
  MappedFrame& operator=(const MappedFrame&) = delete;
  ~MappedFrame() { gst_video_frame_unmap(&frame); }

  GstVideoFrame frame = {};
};

// The parameters are named as DL Streamer names them.
void attach(GstBuffer* buffer, const stream::Frame& frame, size_t i, const vision::Names& names) {
  const vision::Detection& found = frame.detections[i];
  const vision::Box& box = found.box;
  const auto left = std::lround(box.x1), top = std::lround(box.y1);
  GstVideoRegionOfInterestMeta* region = gst_buffer_add_video_region_of_interest_meta(
      buffer, names[found.class_id].c_str(), left, top, std::lround(box.x2) - left, std::lround(box.y2) - top);
  region->id = static_cast<int>(i);
  const double width = frame.image->width(), height = frame.image->height();
  gst_video_region_of_interest_meta_add_param(
      region, gst_structure_new("detection", "label_id", G_TYPE_INT, found.class_id, "confidence", G_TYPE_DOUBLE,
                                double{found.score}, "x_min", G_TYPE_DOUBLE, box.x1 / width, "y_min", G_TYPE_DOUBLE,
                                box.y1 / height, "x_max", G_TYPE_DOUBLE, box.x2 / width, "y_max", G_TYPE_DOUBLE,
                                box.y2 / height, nullptr));
  if (!frame.tracks.empty())
    gst_video_region_of_interest_meta_add_param(
        region, gst_structure_new("object_id", "id", G_TYPE_INT, static_cast<int>(frame.tracks[i]), nullptr));
}

}  // namespace

Filter::Filter(Settings settings)
    : settings_(std::move(settings)), blueprint_(blueprint_for(settings_)), detector_(blueprint_, settings_.detector) {
  settings_.runtime.tune &= !blueprint_.is_engine;
}

void Filter::set_format(const GstVideoInfo& format) {
  frame_.image.emplace(format.width, format.height);
  format_ = format;
  gst_video_info_set_interlaced_format(&rgb_, GST_VIDEO_FORMAT_RGB, format.interlace_mode, format.width, format.height);
  rgb_.stride[0] = vision::Image::kChannels * format.width;  // GStreamer would pad the rows.
  rgb_.size = size_t{1} * rgb_.stride[0] * format.height;
  rgb_.fps_n = format.fps_n;
  rgb_.fps_d = format.fps_d;
  to_rgb_.reset(gst_video_converter_new(&format_, &rgb_, nullptr));
  from_rgb_.reset(gst_video_converter_new(&rgb_, &format_, nullptr));
  if (!to_rgb_ || !from_rgb_) fail("GStreamer cannot convert {} to RGB", GST_VIDEO_INFO_NAME(&format));
}

// From the buffer to the image if `access` is to read, else back.
void Filter::convert(GstBuffer* buffer, vision::Image& image, GstMapFlags access) {
  const std::unique_ptr<GstBuffer, void (*)(GstBuffer*)> wrapper(
      gst_buffer_new_wrapped_full({}, image.pixel(0, 0), rgb_.size, 0, rgb_.size, nullptr, nullptr), gst_buffer_unref);
  MappedFrame ours(rgb_, wrapper.get(), GST_MAP_READWRITE), theirs(format_, buffer, access);
  if (access == GST_MAP_READ)
    gst_video_converter_frame(to_rgb_.get(), &theirs.frame, &ours.frame);
  else
    gst_video_converter_frame(from_rgb_.get(), &ours.frame, &theirs.frame);
}

std::string Filter::process(GstBuffer* buffer) {
  vision::Image& image = frame_.image.value();
  convert(buffer, image, GST_MAP_READ);
  if (!context_) {
    detector_.tune_for(blueprint_, {&image, 1});
    context_.emplace(engine_.emplace(std::move(blueprint_), settings_.runtime));
  }
  ++frame_.index;
  frame_.time = GST_BUFFER_PTS_IS_VALID(buffer) ? static_cast<double>(GST_BUFFER_PTS(buffer)) / GST_SECOND : NAN;
  frame_.detections = std::move(detector_.detect(*context_, {&image, 1}).front());
  if (settings_.track) frame_.tracks = tracker_.update(frame_.detections, frame_.index);
  for (size_t i = 0; i < frame_.detections.size(); ++i) attach(buffer, frame_, i, detector_.names());
  if (settings_.draw) {
    vision::annotate(image, frame_.detections, detector_.names(), detector_.task(), frame_.tracks, font_);
    convert(buffer, image, GST_MAP_WRITE);
  }
  return stream::json_line(frame_, detector_.names());
}

}  // namespace planish::gstreamer
