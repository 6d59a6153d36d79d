#include "base/file.h"

#include <gmock/gmock.h>

#include <filesystem>

#include "base/error.h"
#include "support/scratch_folder.h"

namespace planish {
namespace {

using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

TEST(AtomicFile, LeavesTheOldFileUntilCommitted) {
  const testing::ScratchFolder folder;
  const std::string path = folder.path() / "file";
  write_file(path, "old");
  {
    AtomicFile file(path);
    file.write("new");
  }
  EXPECT_EQ(Bytes::map_file(path).text(), "old");
  EXPECT_EQ(std::distance(std::filesystem::directory_iterator(folder.path()), {}), 1);
  write_file(path, "new");
  EXPECT_EQ(Bytes::map_file(path).text(), "new");
}

TEST(Bytes, NamesWhatCannotBeRead) {
  const testing::ScratchFolder folder;
  EXPECT_THAT([&] { Bytes::map_file(folder.path() / "absent"); }, ThrowsMessage<Error>(HasSubstr("absent: No such")));
  EXPECT_THAT([&] { Bytes::map_file(folder.path()); }, ThrowsMessage<Error>(HasSubstr("a folder")));
}

TEST(Bytes, LeasesAreAlignedAndOutliveTheFile) {
  const testing::ScratchFolder folder;
  const std::string path = folder.path() / "file";
  write_file(path, "0123456789");
  const std::shared_ptr<const std::byte> lease = Bytes::map_file(path).slice(3, 4).lease(4);
  EXPECT_EQ(reinterpret_cast<uintptr_t>(lease.get()) % 4, 0);
  EXPECT_EQ(std::string_view(reinterpret_cast<const char*>(lease.get()), 4), "3456");
}

}  // namespace
}  // namespace planish
