#include "base/npy.h"

#include <algorithm>
#include <cstring>

#include "base/math.h"
#include "base/python_literal.h"

namespace planish {
namespace {

constexpr std::string_view kMagic = "\x93NUMPY";
constexpr size_t kVersionEnd = kMagic.size() + 2;  // The header's length follows: 2 bytes in version 1, else 4.
constexpr size_t kMaxHeaderBytes = 65535;          // Only a structured type needs more.
constexpr size_t kMaxAxes = 64;                    // As in NumPy.
constexpr int64_t kDataAlignment = 64;

struct Header {
  TensorType type;
  bool big_endian = false;
  bool fortran_order = false;
};

// "f4": NumPy's name for the type, without the byte order.
std::string type_code(DType dtype) {
  if (dtype == DType::kBool) return "b1";
  if (dtype == DType::kBFloat16) return "V2";
  const char integer = is_signed_integer(dtype) ? 'i' : 'u';
  return fmt::format("{}{}", is_float(dtype) ? 'f' : integer, size_of(dtype));
}

DType dtype_with_code(std::string_view descr) {
  const std::string_view code = descr.substr(std::min(descr.find_first_not_of("<>|="), descr.size()));
  for (const DType dtype : kAllDTypes)
    if (type_code(dtype) == code) return dtype;
  fail("its elements are {}, not plain numbers. Convert the array with astype() and save it again",
       descr.empty() ? "records" : fmt::format("of NumPy's type \"{}\"", descr));
}

Header parse_header(std::string_view text) {
  const PythonLiteral fields = parse_python_literal(text).value_or(PythonLiteral());
  const PythonLiteral* descr = fields.find("descr");
  const PythonLiteral* order = fields.find("fortran_order");
  const PythonLiteral* shape = fields.find("shape");
  if (descr == nullptr || order == nullptr || (order->text != "True" && order->text != "False") || shape == nullptr ||
      shape->kind != PythonLiteral::Kind::kSequence)
    fail("its header is damaged");
  if (shape->items.size() > kMaxAxes) fail("it has {} axes, and the limit is {}", shape->items.size(), kMaxAxes);
  Header header{{dtype_with_code(descr->text), {}}, descr->text.starts_with('>'), order->text == "True"};
  for (const PythonLiteral& item : shape->items) {
    const int64_t extent = item.integer().value_or(-1);
    if (extent < 0) fail("its header is damaged: \"{}\" is not an extent", item.text);
    header.type.shape.push_back(extent);
  }
  return header;
}

// Takes the header's text, and all before it, off the front of `file`.
std::string_view take_header(std::string_view& file) {
  if (file.empty()) fail("it is empty");
  if (file.starts_with("PK\3\4")) fail("it is a zip archive (.npz or .pt), not one array. Save each with numpy.save()");
  if (!file.starts_with(kMagic)) fail("it is not a .npy file. Save the array with numpy.save()");
  if (file.size() < kVersionEnd + 4) fail("it is truncated inside its header");
  const int version = static_cast<uint8_t>(file[kMagic.size()]);
  if (version < 1 || version > 3) fail("it has .npy format version {}, and Planish reads versions 1 to 3", version);
  const size_t length_bytes = version == 1 ? 2 : 4;
  uint32_t length = 0;
  std::memcpy(&length, &file[kVersionEnd], length_bytes);
  file.remove_prefix(kVersionEnd + length_bytes);
  if (length > file.size()) fail("it is truncated inside its header");
  if (length > kMaxHeaderBytes) fail("its header, of {} bytes, is too long for an array of plain numbers", length);
  const std::string_view text = file.substr(0, length);
  file.remove_prefix(length);
  return text;
}

// The file holds the transpose, so walk the axes in reverse and scatter.
void copy_from_fortran_order(const char* source, const Tensor& tensor) {
  const Shape shape(tensor.shape().rbegin(), tensor.shape().rend());
  Strides strides = dense_strides(tensor.shape());
  std::ranges::reverse(strides);
  const int64_t size = size_of(tensor.dtype());
  Shape index(shape.size());
  do {
    int64_t offset = 0;
    for (size_t axis = 0; axis < index.size(); ++axis) offset += index[axis] * strides[axis];
    std::memcpy(tensor.data() + offset * size, source, size);
    source += size;
  } while (next_index(index, shape));
}

Tensor parse(std::string_view file) {
  const Header header = parse_header(take_header(file));
  const int64_t bytes = header.type.bytes();
  if (file.size() < bytes)
    fail("it is truncated: {} takes {} bytes, and the file holds {}", to_string(header.type), bytes, file.size());
  Tensor tensor(header.type);
  if (bytes == 0) return tensor;
  if (header.fortran_order)
    copy_from_fortran_order(file.data(), tensor);
  else
    std::memcpy(tensor.data(), file.data(), bytes);

  const int64_t size = size_of(tensor.dtype());
  if (header.big_endian)
    for (int64_t at = 0; at < bytes; at += size) std::reverse(tensor.data() + at, tensor.data() + at + size);
  if (tensor.dtype() == DType::kBool)  // NumPy takes any byte but 0 as true; C++ allows only 1.
    for (std::byte& value : std::span(tensor.data(), bytes)) value = std::min(value, std::byte{1});
  return tensor;
}

}  // namespace

Tensor load_npy(const std::string& path) { return parse_npy(Bytes::map_file(path), path); }

Tensor parse_npy(const Bytes& bytes, const std::string& name) {
  try {
    return parse(bytes.text());
  } catch (const Error& error) {
    fail("cannot read {}: {}", name, error.what());
  }
}

void save_npy(const Tensor& tensor, const std::string& path) {
  std::string extents;
  for (const int64_t extent : tensor.shape()) extents += fmt::format("{},", extent);
  std::string header = fmt::format("{{'descr': '{}{}', 'fortran_order': False, 'shape': ({}), }}",
                                   size_of(tensor.dtype()) == 1 ? '|' : '<', type_code(tensor.dtype()), extents);
  constexpr int64_t kStart = kVersionEnd + 2;
  header.resize(round_up(kStart + std::ssize(header) + 1, kDataAlignment) - kStart, ' ');
  header.back() = '\n';
  if (header.size() > kMaxHeaderBytes) fail("cannot write {}: {} axes are too many", path, tensor.rank());

  AtomicFile file(path);
  const std::string version_and_length = {1, 0, static_cast<char>(header.size()),
                                          static_cast<char>(header.size() >> 8)};
  file.write(std::string(kMagic) + version_and_length + header);
  file.write(std::span<const std::byte>(tensor.data(), tensor.bytes()));
  file.commit();
}

}  // namespace planish
