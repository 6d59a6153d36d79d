#include "backend/cache_folder.h"

#include <fcntl.h>
#include <unistd.h>

#include <atomic>
#include <cstdlib>
#include <cstring>
#include <filesystem>

#include "base/error.h"
#include "base/hash.h"
#include "base/log.h"

namespace planish {
namespace {

// An entry is this line, with the digest of its contents, and then the contents.
std::string header_of(std::string_view contents) { return "planish-cache 1 " + Digest::of(contents).hex() + "\n"; }

std::optional<std::filesystem::path> path_of(const std::string& name) {
  const std::filesystem::path folder = cache_folder();
  return folder.empty() ? std::nullopt : std::optional(folder / name);
}

void write_in_cache(const std::string& name, void (*write)(const std::string&, std::string_view),
                    std::string_view text) {
  const std::optional<std::filesystem::path> path = path_of(name);
  if (!path) return;
  try {
    std::filesystem::create_directories(path->parent_path());
    write(*path, text);
  } catch (const std::runtime_error& error) {
    static std::atomic<bool> told = false;
    if (!told.exchange(true))
      notice(
          fmt::format("nothing is cached ({}); set PLANISH_CACHE_DIR to a folder that can be written", error.what()));
  }
}

}  // namespace

std::string cache_folder() {
  constexpr std::pair<const char*, const char*> kPlaces[] = {
      {"PLANISH_CACHE_DIR", ""}, {"XDG_CACHE_HOME", "/planish"}, {"HOME", "/.cache/planish"}};
  for (const auto& [variable, below] : kPlaces)
    if (const char* root = std::getenv(variable); root && *root) return std::string(root) + below;
  return "";
}

Bytes read_cache_log(const std::string& name) {
  const std::optional<std::filesystem::path> path = path_of(name);
  if (std::error_code ignored; !path || !std::filesystem::exists(*path, ignored)) return {};
  try {
    return Bytes::map_file(*path);
  } catch (const Error& error) {
    notice(error.what());
  }
  return {};
}

std::optional<Bytes> read_cache_entry(const std::string& name) {
  const Bytes file = read_cache_log(name);
  const size_t start = file.text().find('\n') + 1;
  const std::string_view contents = file.text().substr(start);
  if (file.text().substr(0, start) != header_of(contents)) return std::nullopt;
  return Bytes(std::string(contents));
}

void write_cache_entry(const std::string& name, std::string_view contents) {
  write_in_cache(name, write_file, header_of(contents) + std::string(contents));
}

void append_to_cache_log(const std::string& name, std::string_view lines) {
  write_in_cache(name, append_to_file, lines);
}

void append_to_file(const std::string& path, std::string_view text) {
  const int file = open(path.c_str(), O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC | O_NONBLOCK, 0666);
  const ssize_t written = file < 0 ? -1 : write(file, text.data(), text.size());
  const int cause = written < 0 ? errno : ENOSPC;
  close(file);
  if (written != std::ssize(text)) fail("cannot write {}: {}", path, std::strerror(cause));
}

}  // namespace planish
