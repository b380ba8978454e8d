// The parts of an ONNX file that Ingot reads. Tensors stay as the bytes of their messages until they are needed.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "codegen/support/files.h"

namespace ingot::onnx {

struct Body;

// A single number or string is a list of one.
struct Attribute {
  std::vector<int64_t> integers;
  std::vector<double> reals;
  std::vector<std::string> texts;
  bool is_single = false;
  std::optional<Bytes> tensor;
  std::shared_ptr<const Body> body;
  std::string refers_to;  // In a function, the caller's attribute that it stands for.
};

using Attributes = std::map<std::string, Attribute>;
using Opsets = std::map<std::string, int64_t>;

struct Operation {
  std::string name, type, domain, overload;
  std::vector<std::string> inputs, outputs;
  Attributes attributes;
};

struct Dimension {
  std::optional<int64_t> size;
  std::string name;
};

struct Port {
  std::string name;
  int64_t element_type = 0;  // 0 unless it is a tensor.
  std::optional<std::vector<Dimension>> shape;
};

struct Body {
  std::vector<Operation> operations;
  std::vector<Bytes> initializers;
  std::vector<Port> inputs, outputs;
};

struct Function {
  std::string name, domain, overload;
  Body body;
  Attributes defaults;
  Opsets opsets;
};

struct Model {
  Body body;
  Opsets opsets;
  std::vector<Function> functions;
};

Model read_model(const Bytes& file);

}  // namespace ingot::onnx
