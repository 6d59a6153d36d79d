// An engine file, with a checksum that matches whatever the fuzzer has made of the rest.
#include "engine/engine.h"

#include "fuzz/target.h"

namespace planish::fuzz {
namespace {

ByteSink appending_to(std::string& file) {
  return [&file](std::span<const std::byte> bytes) {
    file.append(reinterpret_cast<const char*>(bytes.data()), bytes.size());
  };
}

// A manifest that grows or shrinks moves no other section, as those come first.
std::string file_around(std::string_view manifest, std::string_view sections) {
  std::string file;
  ContainerWriter writer(appending_to(file));
  writer.add(std::as_bytes(std::span(sections)));
  writer.finish(manifest);
  return file;
}

// As docs/engine-file.md has it, for a file of one block.
std::string with_checksum(std::string_view file) {
  const Digest checksum = Digest().with(file.substr(std::min(file.find("PLAN\xff"), file.size())));
  return std::string(file).append(reinterpret_cast<const char*>(&checksum), sizeof checksum);
}

std::string written(const Blueprint& blueprint) {
  std::string file;
  write_blueprint(blueprint, appending_to(file));
  return file;
}

}  // namespace

void read_engine(std::string_view input) {
  const auto [manifest, sections] = halves_of(input);
  const Blueprint blueprint = load_blueprint(
      Bytes(input.starts_with('{') ? file_around(manifest, sections) : with_checksum(input)), "input.engine");
  PLANISH_ASSERT(Container::open(Bytes(written(blueprint)), "copy.engine"));
  interface_of(blueprint);
  compile(*blueprint.model, blueprint.options.ranges);
}

}  // namespace planish::fuzz
