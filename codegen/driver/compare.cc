#include "codegen/driver/compare.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "codegen/driver/intermediates.h"
#include "codegen/driver/manifest.h"
#include "codegen/driver/run_files.h"
#include "codegen/graph/evaluate.h"
#include "codegen/support/error.h"

namespace ingot {
namespace {

// What one of the model's operators stored. Fusion decides which of its steps those are.
struct Stored {
  std::string layer;
  std::vector<Tensor> tensors;
  size_t last_write = 0;
};

struct Trace {
  std::map<std::string, Stored> by_name;
  NamedTensors outputs;
  double tolerance = 1e-3;
};

Trace trace(const Path& bundle, const std::vector<std::string>& inputs, int device) {
  const Json manifest = read_manifest(bundle);
  Session session(bundle, device);
  Trace result;
  size_t writes = 0;
  observe_writes(session, manifest, read_inputs(inputs, manifest),
                 [&](size_t, const std::string& layer, const NamedTensors& tensors) {
                   for (const auto& [name, tensor] : tensors) {
                     Stored& stored = result.by_name[name.substr(0, name.find('\''))];
                     stored.layer = layer;
                     stored.tensors.push_back(tensor);
                     stored.last_write = ++writes;
                     if (is_half(tensor.dtype))
                       result.tolerance = std::max(result.tolerance, tensor.dtype == DType::kF16 ? 0.03 : 0.2);
                   }
                 });
  result.outputs = session.outputs();
  return result;
}

std::vector<double> doubles_of(const Tensor& tensor) {
  std::vector<double> values(element_count(tensor.shape));
  if (!values.empty())
    std::memcpy(values.data(), evaluate_cast(tensor, DType::kF64).bytes.data(), values.size() * sizeof(double));
  return values;
}

// Zeros and a mask's huge values would say nothing of the scale.
double median_size(std::vector<double> values) {
  std::erase_if(values, [](double value) { return value == 0 || !(std::abs(value) < 1e30); });
  if (values.empty()) return 0;
  const auto middle = values.begin() + std::ssize(values) / 2;
  std::ranges::nth_element(values, middle, {}, [](double value) { return std::abs(value); });
  return std::abs(*middle);
}

Difference measure(const Tensor& first, const Tensor& second) {
  const std::vector<double> a = doubles_of(first);
  const std::vector<double> b = doubles_of(second);
  const double typical = is_float(first.dtype) ? median_size(a) : 0;
  Difference worst;
  for (size_t i = 0; i < a.size(); ++i) {
    if (a[i] == b[i] || (std::isnan(a[i]) && std::isnan(b[i]))) continue;
    const double gap = std::abs(a[i] - b[i]) / (std::abs(a[i]) + typical);
    const double size = std::isnan(gap) || !is_float(first.dtype) ? HUGE_VAL : gap;
    if (size > worst.size) worst = {.size = size, .element = i, .values = {a[i], b[i]}};
  }
  return worst;
}

// The last step that either side stored is matched with the closest one of the other's.
std::optional<Difference> closest(const Stored& first, const Stored& second) {
  std::optional<Difference> best;
  const auto consider = [&](const Tensor& a, const Tensor& b) {
    if (a.shape != b.shape || is_float(a.dtype) != is_float(b.dtype)) return;
    const Difference difference = measure(a, b);
    if (!best || difference.size < best->size) best = difference;
  };
  for (const Tensor& other : second.tensors) consider(first.tensors.back(), other);
  for (size_t i = 0; i + 1 < first.tensors.size(); ++i) consider(first.tensors[i], second.tensors.back());
  return best;
}

}  // namespace

Comparison compare(const CompareOptions& options) {
  const Trace a = trace(options.first, options.inputs, options.device);
  const Trace b = trace(options.second, options.inputs, options.device);
  const auto same_form = [](const auto& x, const auto& y) {
    return x.first == y.first && x.second.shape == y.second.shape;
  };
  require(std::ranges::equal(a.outputs, b.outputs, same_form),
          "{} and {} have other outputs, so they are not of one model", options.first, options.second);

  Comparison result{options.tolerance.value_or(std::max(a.tolerance, b.tolerance))};
  for (const auto& [name, tensor] : a.outputs) {
    Difference& output = result.outputs.emplace_back(measure(tensor, b.outputs.at(name)));
    output.layer = output.tensor = name;
    if (output.size > result.tolerance && !result.first) result.first = output;
  }
  size_t earliest = SIZE_MAX;
  for (const auto& [name, stored] : a.by_name) {
    const auto other = b.by_name.find(name);
    std::optional<Difference> difference = other != b.by_name.end() ? closest(stored, other->second) : std::nullopt;
    if (!difference) continue;
    ++result.compared;
    if (!result.first || difference->size <= result.tolerance || stored.last_write > earliest) continue;
    earliest = stored.last_write;
    difference->layer = stored.layer;
    difference->tensor = name;
    result.first = difference;
  }
  return result;
}

}  // namespace ingot
