#include "base/npz.h"

#include <minizip/unzip.h>

#include <array>

#include "base/npy.h"

namespace planish {

std::map<std::string, Tensor> load_npz(const std::string& path) {
  constexpr size_t kLargestArray = size_t{1} << 31;
  Bytes::map_file(path);  // Says why, if it cannot be read.
  const std::unique_ptr<void, decltype(&unzClose)> zip(unzOpen64(path.c_str()), unzClose);
  const auto require = [&](bool holds) {
    if (!holds) fail("{} is not an .npz file, or is damaged: write it with np.savez()", path);
  };
  require(zip != nullptr);
  std::map<std::string, Tensor> arrays;
  for (int status = unzGoToFirstFile(zip.get()); status != UNZ_END_OF_LIST_OF_FILE;
       status = unzGoToNextFile(zip.get())) {
    std::array<char, 1 << 16> buffer = {};
    require(status == UNZ_OK && unzGetCurrentFileInfo64(zip.get(), nullptr, buffer.data(), buffer.size() - 1, nullptr,
                                                        0, nullptr, 0) == UNZ_OK);
    const std::string name = buffer.data();
    require(name.ends_with(".npy") && unzOpenCurrentFile(zip.get()) == UNZ_OK);
    std::string contents;
    for (int count = 0; (count = unzReadCurrentFile(zip.get(), buffer.data(), buffer.size())) != 0;) {
      require(count > 0);
      if (contents.append(buffer.data(), count).size() > kLargestArray)
        fail("{} in {} is over 2 GiB: split it", name, path);
    }
    require(unzCloseCurrentFile(zip.get()) == UNZ_OK);
    arrays[name.substr(0, name.rfind('.'))] =
        parse_npy(Bytes(std::move(contents)), fmt::format("{} in {}", name, path));
  }
  return arrays;
}

}  // namespace planish
