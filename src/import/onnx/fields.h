// Walks the fields of a protobuf message. protozero only asserts wire types, so each is checked here.
#pragma once

#include <protozero/pbf_reader.hpp>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "import/onnx/schema.h"

namespace planish::onnx {

// Throws protozero::exception where the bytes are not such a message.
class Fields {
 public:
  explicit Fields(std::string_view message) : reader_(message.data(), message.size()) {}

  // Moves to the next field, past the current one if it was not read.
  bool next() {
    if (unread_) reader_.skip();
    start_ = reader_.data().data();
    unread_ = reader_.next();
    return unread_;
  }
  uint32_t number() const { return reader_.tag(); }

  int64_t integer() { return take(Wire::varint).get_int64(); }
  float real() { return take(Wire::fixed32).get_float(); }
  std::string_view bytes() {
    const protozero::data_view view = take(Wire::length_delimited).get_view();
    return {view.data(), view.size()};
  }

  // With its tag, whether or not it was read.
  std::string_view whole() {
    if (std::exchange(unread_, false)) reader_.skip();
    return {start_, reader_.data().data()};
  }

  // A repeated number comes packed, or as a field for each element.
  void append_integers(std::vector<int64_t>& list) {
    if (!is_packed()) return list.push_back(integer());
    for (const int64_t value : take(Wire::length_delimited).get_packed_int64()) list.push_back(value);
  }
  // The little-endian bytes of this field's floats or doubles, in place.
  std::string_view fixed_width(size_t width) {
    if (is_packed()) return bytes();
    const char* start = take(width == 4 ? Wire::fixed32 : Wire::fixed64).data().data();
    reader_.skip();
    return {start, width};
  }

 private:
  using Wire = protozero::pbf_wire_type;

  bool is_packed() const { return reader_.wire_type() == Wire::length_delimited; }
  protozero::pbf_reader& take(Wire expected) {
    if (reader_.wire_type() != expected) throw protozero::unknown_pbf_wire_type_exception();
    unread_ = false;
    return reader_;
  }

  protozero::pbf_reader reader_;
  const char* start_ = nullptr;
  bool unread_ = false;
};

// The key and value of a StringStringEntryProto.
inline std::pair<std::string, std::string> read_entry(std::string_view message) {
  std::pair<std::string, std::string> entry;
  for (Fields field(message); field.next();) {
    if (field.number() == schema::Entry::kKey) entry.first = field.bytes();
    if (field.number() == schema::Entry::kValue) entry.second = field.bytes();
  }
  return entry;
}

}  // namespace planish::onnx
