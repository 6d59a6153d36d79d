#include "backend/timing_cache.h"

#include <gtest/gtest.h>

#include <fstream>
#include <sstream>

#include "base/file.h"
#include "support/scratch_folder.h"

namespace planish {
namespace {

namespace fs = std::filesystem;

struct TimingFile : ::testing::Test {
  testing::ScratchFolder folder;
  const std::string path = folder.path() / "named";

  TimingFile() { setenv("PLANISH_CACHE_DIR", folder.path().c_str(), 1); }

  void add(const std::string& key) const {
    TimingCache cache("machine", {path});
    cache.learn(key, {.value = "winner"});
    cache.save();
    fs::remove_all(folder.path() / "timings");  // Only the named file remembers.
  }
  std::string find(const std::string& key) const { return TimingCache("machine", {path}).find(key); }
};

TEST_F(TimingFile, GoesOnAfterAWriteThatWasCutAnywhere) {
  add("first");
  const std::string whole(Bytes::map_file(path).text());
  for (size_t size = 0; size < whole.size(); ++size) {
    std::ofstream(path) << whole.substr(0, size);
    add("second");
    ASSERT_EQ(find("first"), whole.substr(0, size).find("winner") == std::string::npos ? "" : "winner") << size;
    ASSERT_EQ(find("second"), "winner") << size;
  }
}

// As the machine that wrote it would ask. See docs/compatibility.md.
TEST_F(TimingFile, OfEveryVersionGivesEachEntry) {
  const fs::path versions = fs::path(PLANISH_SOURCE_DIR) / "tests/compat";
  if (!fs::exists(versions)) GTEST_SKIP() << "the sources are not here";
  int entries = 0;
  for (const fs::path& version : fs::directory_iterator(versions)) {
    if (!fs::exists(version / "net.timings")) continue;
    std::map<std::string, std::string> values;  // By step.
    std::ifstream lines(version / "net.timings");
    for (std::string line; std::getline(lines, line);) {
      std::istringstream fields(line);
      std::string checksum, key, level, value;
      if (fields >> checksum >> key >> level >> std::ws && std::getline(fields, value))
        values[key.substr(key.find('/') + 1)] = value;
    }
    TimingCache cache(values.at("machine"), {path, version / "net.timings"});
    for (const auto& [step, value] : values) EXPECT_EQ(cache.find(step, Effort::kNormal), value) << version << step;
    entries += static_cast<int>(values.size()) - 1;
  }
  EXPECT_GT(entries, 0);
}

}  // namespace
}  // namespace planish
