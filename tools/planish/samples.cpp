#include "planish/samples.h"

#include "stream/sources.h"
#include "vision/network_inputs.h"

namespace planish::cli {

Samples tensor_samples(const Blueprint& blueprint, std::span<const std::string> arguments) {
  Samples samples{.sets = load_checked_sets(blueprint, arguments)};
  while (samples.names.size() < samples.sets.size())
    samples.names.push_back(fmt::format("set {} of the inputs", samples.names.size() + 1));
  return samples;
}

Samples picture_samples(const Blueprint& blueprint, std::span<const std::string> sources,
                        const vision::DetectOptions& options, size_t most) {
  const vision::Recipe recipe(blueprint, options);
  if (recipe.had_frames)
    fail("this engine takes frames: give them as .npy files, or use the model that it was built from");
  const stream::Sources listed = stream::list_sources(sources, "");
  if (!listed.problems.empty()) fail("{}", listed.problems[0]);
  Samples samples;
  for (const stream::Source& source : listed.all) {
    if (source.kind != stream::Source::Kind::kPicture || samples.sets.size() == most) continue;
    samples.names.push_back(source.name);
    samples.sets.push_back(vision::network_inputs(recipe, vision::load_image(source.location)));
  }
  if (samples.sets.empty()) fail("there is no JPEG or PNG file among the samples");
  return samples;
}

}  // namespace planish::cli
