#include "import/onnx/tensor_reader.h"

#include <charconv>
#include <cstring>

#include "import/onnx/fields.h"
#include "import/onnx/limits.h"

namespace planish::onnx {
namespace {

struct StoredTensor {
  std::string name;
  Shape shape;
  int64_t type_code = 0;
  std::vector<std::string_view> pieces;  // Little-endian elements.
  std::vector<int64_t> varints;
  std::map<std::string, std::string> external;
  bool is_external = false;
};

StoredTensor parse(std::string_view message) {
  using F = schema::Tensor;
  StoredTensor stored;
  for (Fields field(message); field.next();) {
    switch (field.number()) {
      case F::kName: stored.name = field.bytes(); break;
      case F::kDims: field.append_integers(stored.shape); break;
      case F::kDataType: stored.type_code = field.integer(); break;
      case F::kRawData: stored.pieces.push_back(field.bytes()); break;
      case F::kFloats: stored.pieces.push_back(field.fixed_width(sizeof(float))); break;
      case F::kDoubles: stored.pieces.push_back(field.fixed_width(sizeof(double))); break;
      case F::kInt32s:
      case F::kInt64s:
      case F::kUint64s: field.append_integers(stored.varints); break;
      case F::kExternalData: stored.external.insert(read_entry(field.bytes())); break;
      case F::kIsExternal: stored.is_external = field.integer() != 0; break;
      default: break;
    }
  }
  return stored;
}

Bytes external_bytes(const StoredTensor& stored, size_t needed, const ExternalData& external) {
  const auto number = [&](const std::string& key, size_t value) {
    const auto entry = stored.external.find(key);
    if (entry == stored.external.end()) return value;
    const std::string& text = entry->second;
    const std::from_chars_result parsed = std::from_chars(text.data(), text.data() + text.size(), value);
    if (parsed.ec != std::errc() || parsed.ptr != text.data() + text.size())
      fail("the {} of its external data, \"{}\", is not a number of bytes", key, text);
    return value;
  };
  if (!stored.external.contains("location")) fail("its data is external, but it names no file");
  const std::string& location = stored.external.at("location");
  if (!external) fail("its data is in the file \"{}\": load the model by its path, so that this is found", location);
  const Bytes file = external(location);
  const size_t offset = number("offset", 0);
  size_t length = number("length", 0);
  if (length == 0) length = needed;
  if (offset > file.size() || length > file.size() - offset)
    fail("it takes {} bytes from offset {} of \"{}\", which has only {}: that file is cut short, or is another model's",
         length, offset, location, file.size());
  return file.slice(offset, length);
}

Bytes inline_bytes(const StoredTensor& stored, size_t width, const Bytes& file) {
  if (stored.pieces.size() == 1 && stored.varints.empty())
    return file.slice(stored.pieces[0].data() - file.text().data(), stored.pieces[0].size());
  std::string joined;
  for (const std::string_view piece : stored.pieces) joined += piece;
  // The low bytes of each: the 16-bit floats are stored as their bits.
  for (const int64_t& value : stored.varints) joined.append(reinterpret_cast<const char*>(&value), width);
  return Bytes(std::move(joined));
}

Constant constant_of(const TensorType& type, Bytes bytes) {
  if (type.dtype != DType::kBool) return {type, std::move(bytes)};
  // A stored byte may be neither 0 nor 1.
  return Constant::derived(type, "bool", {Constant({DType::kUint8, type.shape}, std::move(bytes))},
                           [](std::span<const Tensor> sources) { return sources[0].cast(DType::kBool); });
}

// The row-major position of each value of a sparse tensor, which lists either those or coordinates.
std::vector<int64_t> sparse_positions(const Constant& indices, int64_t count, const Shape& shape) {
  const bool is_flat = indices.type().shape == Shape{count};
  const int64_t elements = element_count(shape);
  const Shape extents = is_flat ? Shape{elements} : shape;
  if (!is_flat && indices.type().shape != Shape{count, static_cast<int64_t>(shape.size())})
    fail("indices {} do not suit {} values of a tensor {}", to_string(indices.type()), count, to_string(shape));
  const std::vector<int64_t> coordinates = indices.tensor().integers();
  std::vector<int64_t> positions(count);
  for (size_t i = 0; i < coordinates.size(); ++i) {
    const int64_t extent = extents[i % extents.size()];
    if (coordinates[i] < 0 || coordinates[i] >= extent)
      fail("the index {} lies outside its shape {}", coordinates[i], to_string(shape));
    int64_t& position = positions[i / extents.size()];
    position = position * extent + coordinates[i];
  }
  return positions;
}

}  // namespace

std::optional<DType> dtype_from_code(int64_t code) {
  for (const DType dtype : kAllDTypes)
    if (static_cast<int64_t>(dtype) == code) return dtype;
  return std::nullopt;
}

DType require_dtype(int64_t code) {
  if (const std::optional<DType> dtype = dtype_from_code(code)) return *dtype;
  static const std::map<int64_t, std::string_view> names = {
      {0, "undefined"},       {8, "string"},      {14, "complex64"},      {15, "complex128"}, {17, "float8e4m3fn"},
      {18, "float8e4m3fnuz"}, {19, "float8e5m2"}, {20, "float8e5m2fnuz"}, {21, "uint4"},      {22, "int4"},
      {23, "float4e2m1"},     {24, "float8e8m0"}, {25, "uint2"},          {26, "int2"}};
  fail("the element type {} is not supported: Planish has bool, integers of 8 to 64 bits, and floats of 16 to 64 bits",
       names.contains(code) ? std::string(names.at(code)) : std::to_string(code));
}

NamedConstant TensorReader::dense(std::string_view message) {
  const StoredTensor stored = parse(message);
  try {
    if (stored.shape.size() > kMaxRank) fail("it has {} axes, and the limit is {}", stored.shape.size(), kMaxRank);
    // Whoever lists the model's files must hear of this one too.
    if (stored.is_external && !dtype_from_code(stored.type_code)) external_bytes(stored, 0, external_);
    const TensorType type{require_dtype(stored.type_code), stored.shape};
    const size_t needed = type.bytes();
    const Bytes bytes = stored.is_external ? external_bytes(stored, needed, external_)
                                           : inline_bytes(stored, size_of(type.dtype), file_);
    if (bytes.size() != needed)
      fail("{} takes {} bytes, but {} are stored: export the model again", to_string(type), needed, bytes.size());
    const Constant constant = constant_of(type, bytes);
    // Only a large constant keeps its bytes, and so their address.
    if (type.count() <= Constant::kEagerElements) return {stored.name, constant};
    return {stored.name, in_place_.emplace(std::pair(bytes.data(), to_string(type)), constant).first->second};
  } catch (const Error& error) {
    const std::string problem = fmt::format(
        "{}: {}", stored.name.empty() ? "a constant" : fmt::format("tensor \"{}\"", stored.name), error.what());
    if (stored.type_code > 0 && !dtype_from_code(stored.type_code)) throw LackingType(problem, stored.name);
    throw Error(problem);
  }
}

NamedConstant TensorReader::sparse(std::string_view message) {
  std::optional<NamedConstant> values;
  std::optional<NamedConstant> indices;
  Shape shape;
  for (Fields field(message); field.next();) {
    if (field.number() == schema::SparseTensor::kValues) values = dense(field.bytes());
    if (field.number() == schema::SparseTensor::kIndices) indices = dense(field.bytes());
    if (field.number() == schema::SparseTensor::kDims) field.append_integers(shape);
  }
  if (!values || !indices) fail("a sparse tensor lacks its values or its indices");
  try {
    const TensorType type{values->second.type().dtype, shape};
    if (type.rank() > kMaxRank) fail("it has {} axes, and the limit is {}", type.rank(), kMaxRank);
    const auto densify = [type, positions = sparse_positions(indices->second, values->second.type().count(), shape)](
                             std::span<const Tensor> sources) {
      Tensor dense = Tensor::zeros(type);
      const int64_t width = size_of(type.dtype);
      for (size_t i = 0; i < positions.size(); ++i)
        std::memcpy(dense.data() + positions[i] * width, sources[0].data() + i * width, width);
      return dense;
    };
    return {values->first, Constant::derived(type, "sparse", {values->second, indices->second}, densify)};
  } catch (const Error& error) {
    fail("sparse tensor \"{}\": {}", values->first, error.what());
  }
}

Constant read_tensor(const Bytes& bytes) {
  try {
    return TensorReader(bytes, {}).dense(bytes.text()).second;
  } catch (const protozero::exception&) {
    fail("not a serialised ONNX tensor");
  }
}

}  // namespace planish::onnx
