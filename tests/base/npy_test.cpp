#include "base/npy.h"

#include <gtest/gtest.h>
#include <unistd.h>

#include <cstring>

#include "base/python_literal.h"
#include "support/tensors.h"

namespace planish {
namespace {

using namespace std::string_literals;

std::string npy(const std::string& header, const std::string& data, char version = 1) {
  std::string length(version == 1 ? 2 : 4, '\0');
  length[0] = static_cast<char>(header.size());
  return "\x93NUMPY"s + version + '\0' + length + header + data;
}

std::string header(std::string_view descr, std::string_view shape, bool fortran = false) {
  return fmt::format("{{'descr': '{}', 'fortran_order': {}, 'shape': {}, }}\n", descr, fortran ? "True" : "False",
                     shape);
}

Tensor parse(const std::string& file) { return parse_npy(Bytes(file), "x.npy"); }

std::string refusal(const std::string& file) {
  try {
    parse(file);
  } catch (const Error& error) {
    return error.what();
  }
  return "accepted";
}

TEST(Npy, EveryTypeAndRankSurvivesSavingAndLoading) {
  const std::string path = fmt::format("{}planish-{}.npy", ::testing::TempDir(), getpid());
  for (const DType dtype : kAllDTypes)
    for (const Shape& shape : {Shape{}, Shape{5}, Shape{2, 0, 3}, Shape{2, 3, 4}}) {
      const Tensor saved = testing::random_tensor({dtype, shape}, 1, 100);
      save_npy(saved, path);
      const Tensor loaded = load_npy(path);
      EXPECT_EQ(loaded.type(), saved.type());
      EXPECT_EQ(loaded.doubles(), saved.doubles()) << to_string(saved.type());
      EXPECT_EQ((Bytes::map_file(path).size() - saved.bytes()) % 64, 0) << "the data is aligned";
    }
  unlink(path.c_str());
}

TEST(Npy, ReadsEachVersion) {
  for (const char version : {1, 2, 3})
    EXPECT_EQ(parse(npy(header("<i2", "(2L,)"), "\1\0\2\1"s, version)).integers(), (Shape{1, 258}));
}

TEST(Npy, ReadsBigEndian) {
  EXPECT_EQ(parse(npy(header(">f4", "(2,)"), "\x3f\x80\0\0\xc0\0\0\0"s)).doubles(), (std::vector<double>{1, -2}));
}

TEST(Npy, ReadsFortranOrder) {
  const Tensor tensor = parse(npy(header("|u1", "(2, 3, 2)", true), "\0\6\2\10\4\12\1\7\3\11\5\13"s));
  EXPECT_EQ(tensor.shape(), (Shape{2, 3, 2}));
  EXPECT_EQ(tensor.integers(), (Shape{0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11}));
}

TEST(Npy, AnyByteButZeroIsTrue) {
  EXPECT_EQ(std::memcmp(parse(npy(header("|b1", "(3,)"), "\0\2\xff"s)).data(), "\0\1\1", 3), 0);
}

TEST(Npy, RefusalsNameTheFileAndTheCause) {
  const std::pair<std::string, std::string> cases[] = {
      {"", "empty"},
      {"1,2,3\n4,5,6\n", "not a .npy file"},
      {"PK\3\4 and so on", ".npz"},
      {npy(header("<f4", "(1,)"), "1234", 4), "version 4"},
      {npy(header("<f4", "(2,)"), "1234"), "float32[2] takes 8 bytes, and the file holds 4"},
      {npy(header("<f4", "(1000000000,)"), ""), "truncated"},
      {npy(header("<f4", "(4294967296, 4294967296)"), ""), "4294967296"},
      {npy(header("<f4", "(-1,)"), ""), "\"-1\" is not an extent"},
      {npy(header("<c8", "(1,)"), "12345678"), "<c8"},
      {npy(header("|O", "(1,)"), "12345678"), "|O"},
      {npy("{'descr': [('a', '<f4')], 'fortran_order': False, 'shape': (1,)}", "1234"), "records"},
      {npy("{'descr': '<f4'}", "1234"), "damaged"}};
  for (const auto& [file, cause] : cases) {
    EXPECT_TRUE(refusal(file).starts_with("cannot read x.npy: ")) << refusal(file);
    EXPECT_NE(refusal(file).find(cause), std::string::npos) << refusal(file);
  }
}

TEST(Npy, RefusesAFileCutAnywhere) {
  const std::string whole = npy(header("<f4", "(2,)"), "12345678");
  for (size_t size = 0; size < whole.size(); ++size) EXPECT_NE(refusal(whole.substr(0, size)), "accepted") << size;
}

TEST(PythonLiteral, RefusesBadSyntaxAndDeepNesting) {
  for (const std::string& text :
       {""s, "[1 2]"s, "{1}"s, "[1,"s, "'a"s, "'a\\"s, "'\\x4'"s, "[] []"s, std::string(100000, '[')})
    EXPECT_FALSE(parse_python_literal(text)) << text.substr(0, 20);
}

}  // namespace
}  // namespace planish
