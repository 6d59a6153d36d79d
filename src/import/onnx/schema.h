// The field numbers of onnx.proto that Planish reads or writes.
#pragma once

#include <cstdint>

namespace planish::onnx::schema {

struct Model {
  enum : uint32_t {
    kIrVersion = 1,
    kProducer = 2,
    kProducerVersion = 3,
    kGraph = 7,
    kOpset = 8,
    kMetadata = 14,
    kFunction = 25,
  };
};
struct Opset {
  enum : uint32_t { kDomain = 1, kVersion = 2 };
};
struct Entry {
  enum : uint32_t { kKey = 1, kValue = 2 };
};
struct Function {
  enum : uint32_t {
    kName = 1,
    kInput = 4,
    kOutput = 5,
    kNode = 7,
    kOpset = 9,
    kDomain = 10,
    kDefault = 11,
    kOverload = 13,
  };
};
struct Graph {
  enum : uint32_t {
    kNode = 1,
    kName = 2,
    kInitializer = 5,
    kInput = 11,
    kOutput = 12,
    kValue = 13,
    kSparseInitializer = 15,
  };
};
struct Node {
  enum : uint32_t { kInput = 1, kOutput = 2, kName = 3, kOpType = 4, kAttribute = 5, kDomain = 7, kOverload = 8 };
};
struct Attribute {
  enum : uint32_t {
    kName = 1,
    kFloat = 2,
    kInt = 3,
    kString = 4,
    kTensor = 5,
    kGraph = 6,
    kFloats = 7,
    kInts = 8,
    kStrings = 9,
    kGraphs = 11,
    kType = 20,
    kReference = 21,
    kSparseTensor = 22,
  };
  // From kFloat to kStrings, the value of kType is the number of the field that holds the attribute, less this.
  static constexpr uint32_t kTypeToField = 1;
};
struct Tensor {
  enum : uint32_t {
    kDims = 1,
    kDataType = 2,
    kFloats = 4,
    kInt32s = 5,
    kInt64s = 7,
    kName = 8,
    kRawData = 9,
    kDoubles = 10,
    kUint64s = 11,
    kDoc = 12,
    kExternalData = 13,
    kIsExternal = 14,
    kMetadata = 16,
  };
};
struct SparseTensor {
  enum : uint32_t { kValues = 1, kIndices = 2, kDims = 3 };
};
struct ValueInfo {
  enum : uint32_t { kName = 1, kType = 2 };
};
struct Type {
  enum : uint32_t { kTensor = 1 };
};
struct TensorType {
  enum : uint32_t { kDataType = 1, kShape = 2 };
};
struct Shape {
  enum : uint32_t { kDimension = 1 };
};
struct Dimension {
  enum : uint32_t { kExtent = 1, kSymbol = 2 };
};

}  // namespace planish::onnx::schema
