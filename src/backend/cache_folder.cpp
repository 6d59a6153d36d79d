#include "backend/cache_folder.h"

#include <atomic>
#include <cstdlib>
#include <filesystem>

#include "base/error.h"
#include "base/hash.h"
#include "base/log.h"

namespace planish {
namespace {

// An entry is this line, with the digest of its contents, and then the contents.
std::string header_of(std::string_view contents) { return "planish-cache 1 " + Digest::of(contents).hex() + "\n"; }

std::optional<std::filesystem::path> path_of(const std::string& name) {
  constexpr std::pair<const char*, const char*> kPlaces[] = {
      {"PLANISH_CACHE_DIR", ""}, {"XDG_CACHE_HOME", "planish"}, {"HOME", ".cache/planish"}};
  for (const auto& [variable, below] : kPlaces)
    if (const char* root = std::getenv(variable); root && *root) return std::filesystem::path(root) / below / name;
  return std::nullopt;
}

}  // namespace

std::optional<Bytes> read_cache_entry(const std::string& name) {
  const std::optional<std::filesystem::path> path = path_of(name);
  if (std::error_code ignored; !path || !std::filesystem::exists(*path, ignored)) return std::nullopt;
  try {
    const Bytes file = Bytes::map_file(*path);
    const size_t start = file.text().find('\n') + 1;
    const std::string_view contents = file.text().substr(start);
    if (file.text().substr(0, start) == header_of(contents)) return Bytes(std::string(contents));
  } catch (const Error& error) {
    notice(error.what());
  }
  return std::nullopt;
}

void write_cache_entry(const std::string& name, std::string_view contents) {
  const std::optional<std::filesystem::path> path = path_of(name);
  if (!path) return;
  try {
    std::filesystem::create_directories(path->parent_path());
    write_file(*path, header_of(contents) + std::string(contents));
  } catch (const std::runtime_error& error) {
    static std::atomic<bool> told = false;
    if (!told.exchange(true))
      notice(
          fmt::format("nothing is cached ({}); set PLANISH_CACHE_DIR to a folder that can be written", error.what()));
  }
}

}  // namespace planish
