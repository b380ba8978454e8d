// The numbers are those of the fields in onnx.proto.
#include "codegen/frontends/onnx/messages.h"

#include <cstring>

#include "codegen/frontends/onnx/wire.h"
#include "codegen/support/error.h"

namespace ingot::onnx {

namespace {

constexpr int kDeepestNesting = 32;

Body read_body(const Bytes& message, int depth);

std::string domain_of(const Field& field) { return field.text() == "ai.onnx" ? "" : field.text(); }

void add_attribute(Attributes& all, const Bytes& message, int depth) {
  std::string name;
  Attribute attribute;
  std::string floats;
  for (const Field& field : fields_of(message)) {
    if (field.number == 1) name = field.text();
    if (field.number == 2 || field.number == 7) field.append_fixed(floats, sizeof(float));
    if (field.number == 3 || field.number == 8) field.append_integers(attribute.integers);
    if (field.number == 4 || field.number == 9) attribute.texts.push_back(field.text());
    if (field.number == 5) attribute.tensor = field.message();
    if (field.number == 6) attribute.body = std::make_shared<Body>(read_body(field.message(), depth + 1));
    if (field.number == 21) attribute.refers_to = field.text();
    attribute.is_single |= field.number >= 2 && field.number <= 4;
  }
  for (size_t at = 0; at < floats.size(); at += sizeof(float)) {
    float value = 0;
    std::memcpy(&value, floats.data() + at, sizeof value);
    attribute.reals.push_back(value);
  }
  all[name] = std::move(attribute);
}

Operation read_operation(const Bytes& message, int depth) {
  Operation operation;
  for (const Field& field : fields_of(message)) {
    if (field.number == 1) operation.inputs.push_back(field.text());
    if (field.number == 2) operation.outputs.push_back(field.text());
    if (field.number == 3) operation.name = field.text();
    if (field.number == 4) operation.type = field.text();
    if (field.number == 5) add_attribute(operation.attributes, field.message(), depth);
    if (field.number == 7) operation.domain = domain_of(field);
    if (field.number == 8) operation.overload = field.text();
  }
  return operation;
}

std::vector<Dimension> read_shape(const Bytes& message) {
  std::vector<Dimension> shape;
  for (const Field& entry : fields_of(message)) {
    if (entry.number != 1) continue;
    Dimension& dimension = shape.emplace_back();
    for (const Field& field : fields_of(entry.message())) {
      if (field.number == 1 && field.integer() >= 0) dimension.size = field.integer();
      if (field.number == 2) dimension.name = field.text();
    }
  }
  return shape;
}

void read_type(const Bytes& message, Port& port) {
  for (const Field& kind : fields_of(message)) {
    for (const Field& field : kind.number == 1 ? fields_of(kind.message()) : std::vector<Field>()) {
      if (field.number == 1) port.element_type = field.integer();
      if (field.number == 2) port.shape = read_shape(field.message());
    }
  }
}

Port read_port(const Bytes& message) {
  Port port;
  for (const Field& field : fields_of(message)) {
    if (field.number == 1) port.name = field.text();
    if (field.number == 2) read_type(field.message(), port);
  }
  return port;
}

Body read_body(const Bytes& message, int depth) {
  require(depth <= kDeepestNesting, "graphs nest more than {} levels deep", kDeepestNesting);
  Body body;
  for (const Field& field : fields_of(message)) {
    if (field.number == 1) body.operations.push_back(read_operation(field.message(), depth));
    if (field.number == 5) body.initializers.push_back(field.message());
    if (field.number == 11) body.inputs.push_back(read_port(field.message()));
    if (field.number == 12) body.outputs.push_back(read_port(field.message()));
    require(field.number != 15, "sparse initializers are not supported; store them dense");
  }
  return body;
}

void add_opset(Opsets& opsets, const Bytes& message) {
  std::string domain;
  int64_t version = 0;
  for (const Field& field : fields_of(message)) {
    if (field.number == 1) domain = domain_of(field);
    if (field.number == 2) version = field.integer();
  }
  opsets[domain] = version;
}

Function read_function(const Bytes& message) {
  Function function;
  for (const Field& field : fields_of(message)) {
    if (field.number == 1) function.name = field.text();
    if (field.number == 4) function.body.inputs.push_back({field.text()});
    if (field.number == 5) function.body.outputs.push_back({field.text()});
    if (field.number == 7) function.body.operations.push_back(read_operation(field.message(), 0));
    if (field.number == 9) add_opset(function.opsets, field.message());
    if (field.number == 10) function.domain = domain_of(field);
    if (field.number == 11) add_attribute(function.defaults, field.message(), 0);
    if (field.number == 13) function.overload = field.text();
  }
  return function;
}

}  // namespace

Model read_model(const Bytes& file) {
  Model model;
  for (const Field& field : fields_of(file)) {
    if (field.number == 7) model.body = read_body(field.message(), 0);
    if (field.number == 8) add_opset(model.opsets, field.message());
    if (field.number == 25) model.functions.push_back(read_function(field.message()));
  }
  require(!model.body.outputs.empty() && !model.opsets.empty(),
          "the file has no graph with outputs, or no opset; it may be cut short");
  return model;
}

}  // namespace ingot::onnx
