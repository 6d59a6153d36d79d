// From sources to results. Decoding, inference and writing overlap, with bounded queues between them.
#pragma once

#include <functional>

#include "stream/reader.h"
#include "vision/detector.h"

namespace planish::stream {

// The reader's first batch that has an image, to tune an engine for; empty if none has. `passed` gets the frames
// before.
std::vector<Frame> first_batch(Reader& reader, const std::function<void(const Frame&)>& passed);

// Detects in `first` and then in all that the reader gives. `write` is called on this thread, with the frames in the
// reader's order. Rethrows what any stage throws. Returns a context that still holds the last batch that it ran.
std::unique_ptr<Context> run_pipeline(Reader& reader, std::vector<Frame> first, const vision::Detector& detector,
                                      const Engine& engine, const std::function<void(std::span<Frame>)>& write);

// Calls `use` with the frames' images side by side, as a detector takes them, unless there are none.
void with_images(std::span<Frame> frames, const std::function<void(std::span<const vision::Image>)>& use);

}  // namespace planish::stream
