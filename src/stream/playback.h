// Reading one video, camera or stream to its end, and connecting again when a live one is lost.
#pragma once

#include <functional>

#include "stream/reader.h"

namespace planish::stream {

// Gives each frame that the options ask for. Returns at the end or once `stopped`; fails, naming the source, if it is
// unreadable or damaged, or if it is live and the time to try again has run out. A stream with no duration is live.
void play(const Source& source, const ReadOptions& options, const std::function<bool()>& stopped,
          const std::function<void(Frame)>& give);

}  // namespace planish::stream
