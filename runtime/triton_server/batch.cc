#include "runtime/triton_server/batch.h"

#include <algorithm>

namespace ingot_triton {

Batch::Batch(const ingot_loader::Model& model, size_t entry) : model_(model), entry_(entry) {
  for (const IngotTensorInfo& info : model.library().inputs(entry)) inputs_.push_back({info});
  for (const IngotTensorInfo& info : model.library().outputs(entry)) outputs_.push_back({info});
}

DLTensor Batch::place(Staged& tensor) const {
  if (tensor.info.on_host != 0) return {tensor.host.data(), {kDLCPU, 0}, 0, tensor.info.dtype};
  const size_t bytes = byte_count(tensor.info, tensor.shape);
  if (bytes > tensor.capacity) {
    const size_t capacity = std::max(bytes, 2 * tensor.capacity);
    tensor.device = model_.allocate(capacity);
    tensor.capacity = capacity;
  }
  return {tensor.device.get(), model_.device(), tensor.info.ndim, tensor.info.dtype, tensor.shape.data()};
}

void Batch::run(ingot_loader::Runner& runner, std::span<Request* const> requests, Timing& timing) {
  is_joined_ = requests.size() > 1;
  std::vector<DLTensor> inputs;
  for (size_t i = 0; i < inputs_.size(); ++i) {
    Staged& input = inputs_[i];
    input.shape = requests[0]->shape(i);
    for (const Request* request : requests.subspan(1)) input.shape[0] += request->rows();
    input.host.clear();
    for (const Request* request : requests) request->append_input(i, input.host);
    inputs.push_back(place(input));
    if (input.info.on_host == 0) model_.copy_to_device(input.device.get(), input.host.data(), input.host.size());
  }

  const std::vector<Shape> shapes = model_.library().output_shapes(inputs, entry_);
  std::vector<DLTensor> outputs;
  for (size_t i = 0; i < outputs_.size(); ++i) {
    if (is_joined_ && shapes[i][0] != inputs_[0].shape[0])
      server::reject("an output does not have a row for each input row");
    outputs_[i].shape = shapes[i];
    outputs.push_back(place(outputs_[i]));
  }

  timing.compute_start = now();
  runner.run(entry_, inputs, outputs, stream());
  runner.synchronize(stream());
  runner.real_shapes(outputs);
  timing.compute_end = now();
  for (Staged& output : outputs_) {
    output.host.resize(byte_count(output.info, output.shape));
    model_.copy_to_host(output.host.data(), output.device.get(), output.host.size());
  }
}

void Batch::write_outputs(Request& request, int64_t first_row) const {
  for (const Staged& output : outputs_) {
    Shape shape = output.shape;
    size_t offset = 0;
    if (is_joined_) {
      shape[0] = first_row;
      offset = byte_count(output.info, shape);
      shape[0] = request.rows();
    }
    request.add_output(output.info, shape, output.host.data() + offset);
  }
}

}  // namespace ingot_triton
