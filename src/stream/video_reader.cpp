#include "stream/video_reader.h"

#include <cinttypes>
#include <cmath>
#include <cstdio>
#include <utility>

#include "base/error.h"
#include "base/file.h"
#include "stream/url.h"
#include "vision/codecs.h"

namespace planish::stream {
namespace {

using Kind = Source::Kind;

// A stream of variable rate gives its clock's instead, such as 1000 or 90000.
constexpr double kHighestRate = 480;
// Before its first frame, ffmpeg may study a stream for this long.
constexpr double kProbeSeconds = 5;

std::string input_of(const Source& source) {
  return is_url(source.location) || source.kind == Kind::kCamera ? source.location : ffmpeg_file(source.location);
}

// The frames come as PPM files, which state their size. The showinfo filter logs the time of each, in microseconds.
std::vector<std::string> arguments_for(const Source& source, double timeout) {
  std::vector<std::string> all;
  const auto add = [&all](std::initializer_list<std::string> more) { all.insert(all.end(), more); };
  // Ubuntu 20.04 and 22.04, and so JetPack 5 and 6, have ffmpeg 4. There, -timeout makes RTSP listen.
  const char* timeout_flag = ffmpeg_format_version() < 59 ? "-stimeout" : "-timeout";
  const char* rate_flag = ffmpeg_format_version() < 60 ? "-vsync" : "-fps_mode";
  if (source.kind != Kind::kPicture) add({"-hwaccel", "auto"});
  // Left to itself, it takes a "%d" in the name for a numbering, and turns pictures or not as its version has it.
  if (source.kind == Kind::kPicture && !is_url(source.location)) add({"-f", "image2pipe", "-noautorotate"});
  if (source.is_feed()) add({"-thread_type", "slice"});  // A thread for each frame would hold that many frames back.
  if (source.kind == Kind::kCamera) add({"-f", "v4l2"});
  // Our own timeout comes first. This one ends an ffmpeg that has outlived us.
  if (source.location.starts_with("rtsp://"))
    add({"-rtsp_flags", "prefer_tcp", timeout_flag, fmt::format("{:.0f}", 2e6 * (timeout + kProbeSeconds))});
  add({"-i", input_of(source), "-map", "0:V:0", "-vf", "settb=AVTB,showinfo=checksum=0", rate_flag, "passthrough"});
  add({"-pix_fmt", "rgb24", "-c:v", "ppm", "-threads", "1", "-flush_packets", "1", "-f", "image2pipe", "pipe:1"});
  return all;
}

bool is_for_ffmpeg(std::string_view contents) {
  using std::string_view_literals::operator""sv;
  for (const std::string_view magic : {"BM"sv, "II*\0"sv, "MM\0*"sv, "RIFF"sv, "GIF8"sv})
    if (contents.starts_with(magic)) return true;
  return false;
}

}  // namespace

VideoReader::VideoReader(const Source& source, double timeout, std::function<bool()> stopped)
    : source_(source),
      timeout_(source.is_feed() || is_url(source.location) ? timeout : INFINITY),
      stopped_(std::move(stopped)),
      ffmpeg_(arguments_for(source, timeout), [this](const std::string& line) { take_log(line); }) {}

std::optional<vision::Image> VideoReader::next() {
  const Clock::time_point start = Clock::now();
  const double patience = started_ ? timeout_ : timeout_ + kProbeSeconds;
  const auto timed_out = [&] { return std::chrono::duration<double>(Clock::now() - start).count() > patience; };
  std::optional<vision::Image> image = read_frame([&] { return stopped_() || timed_out(); });
  ffmpeg_.read_log();
  if (is_text_) fail("it is text, not a picture or a video");
  if (image) {
    started_ = true;
    time_ = times_.empty() ? time_ + 1 / rate_ : times_.front();
    if (!times_.empty()) times_.pop_front();
    return image;
  }
  if (stopped_()) return std::nullopt;
  if (timed_out()) fail("it sent no frame for {:g} s", patience);
  const bool succeeded = ffmpeg_.finish();
  if (cause().find("matches no streams") != std::string::npos || (succeeded && !started_)) fail("it holds no video");
  if (!started_) fail("ffmpeg says: {}", cause());
  if (!succeeded || !cause().empty()) fail("some of it is missing or damaged. ffmpeg says: {}", cause());
  return std::nullopt;
}

std::optional<vision::Image> VideoReader::read_frame(const std::function<bool()>& give_up) {
  std::string header;  // "P6\nWIDTH HEIGHT\n255\n"
  for (uint8_t letter = 0; !header.ends_with("\n255\n"); header += static_cast<char>(letter))
    if (!ffmpeg_.read({&letter, 1}, give_up)) return std::nullopt;
  int width = 0, height = 0;
  if (std::sscanf(header.c_str(), "P6 %d %d", &width, &height) != 2) fail("ffmpeg's output is not what was asked for");
  vision::Image image(width, height);
  if (!ffmpeg_.read({image.pixel(0, 0), static_cast<size_t>(vision::Image::kChannels * width * height)}, give_up))
    return std::nullopt;
  return image;
}

void VideoReader::take_log(const std::string& line) {
  const char* text = line.c_str();
  int64_t first = 0, second = 0;
  if (double seconds = 0;
      std::sscanf(text, "[info] Duration: %" SCNd64 ":%" SCNd64 ":%lf", &first, &second, &seconds) == 3)
    duration_ = static_cast<double>(first * 3600 + second * 60) + seconds;
  if (line.starts_with("[info] Input #0, tty,")) is_text_ = true;
  // Errors until then are from looking for a hardware decoder, or for the first key frame.
  if (line.starts_with("[info] Stream mapping:")) ffmpeg_.forget_errors();
  if (!line.starts_with("[Parsed_showinfo")) return;
  if (std::sscanf(text, "%*[^]]] [info] config in time_base: %*s frame_rate: %" SCNd64 "/%" SCNd64, &first, &second) ==
      2) {
    const double rate = static_cast<double>(first) / static_cast<double>(second);
    if (rate > 0 && rate <= kHighestRate) rate_ = rate;
  } else if (std::sscanf(text, "%*[^]]] [info] n: %*d pts: %" SCNd64, &first) == 1) {
    if (!std::exchange(started_, true)) ffmpeg_.forget_errors();
    times_.push_back(static_cast<double>(first) / 1e6);
  }
}

std::string VideoReader::cause() const {
  std::string text = ffmpeg_.errors();
  // The caller names the source already.
  for (const std::string& name : {input_of(source_) + ": ", input_of(source_)})
    for (size_t at = 0; (at = text.find(name)) != std::string::npos;) text.erase(at, name.size());
  return without_secrets_in(text);
}

vision::Image read_picture(const Source& source, double timeout, const std::function<bool()>& stopped) {
  std::string exif;
  if (!is_url(source.location)) {
    const Bytes file = Bytes::map_file(source.location);
    if (!is_for_ffmpeg(file.text())) return vision::decode_image(file.text(), source.name);
    exif = vision::exif_of(file.text());
  }
  try {
    std::optional<vision::Image> image = VideoReader(source, timeout, stopped).next();
    if (!image) fail("stopped");
    return vision::upright({std::move(*image), exif});
  } catch (const Error& error) {
    fail("cannot read {}: {}", source.name, error.what());
  }
}

}  // namespace planish::stream
