// A launch's time is what it adds to a run of the launches before it. That counts overlap with its neighbours as
// the real run has it, which timers between kernels would destroy.
#include "codegen/driver/profile.h"

#include <unistd.h>

#include <algorithm>
#include <chrono>

#include "codegen/driver/launches.h"
#include "codegen/driver/manifest.h"
#include "codegen/driver/session.h"
#include "codegen/support/error.h"
#include "codegen/support/parallel.h"
#include "codegen/support/safetensors.h"
#include "device_overrides/registry.h"

namespace ingot {
namespace {

std::vector<Timed> launches_for(const Json& manifest, const NamedTensors& inputs) {
  const RunSizes sizes(manifest, inputs);
  const auto value = [&](const Json& text) { return static_cast<double>(sizes.value(text)); };
  std::vector<Timed> launches;
  for (const Json& launch : sizes.launches(running_plan(manifest))) {
    launches.push_back({launch.at("layer"), launch.at("kernel"), launch.at("problem"), value(launch.at("bytes")),
                        value(launch.at("flops"))});
  }
  return launches;
}

double microseconds_per_run(Session& session) {
  const auto time = [&](int runs) {
    // Otherwise a cache's position would run past its end.
    session.reset();
    session.synchronize();
    const auto start = std::chrono::steady_clock::now();
    for (int run = 0; run < runs; ++run) session.enqueue();
    session.synchronize();
    return std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - start).count() / runs;
  };
  time(2);
  const int runs = std::clamp(static_cast<int>(2000 / time(1)), 1, 16);
  return std::min({time(runs), time(runs), time(runs)});
}

std::string trace_of(const std::vector<Timed>& launches) {
  Json events = Json::array();
  double clock = 0;
  for (const Timed& launch : launches) {
    const double shown = std::max(launch.microseconds, 0.0);
    events.push_back({{"name", launch.layer},
                      {"ph", "X"},
                      {"pid", 0},
                      {"tid", 0},
                      {"ts", clock},
                      {"dur", shown},
                      {"args",
                       {{"kernel", launch.kernel},
                        {"problem", launch.problem},
                        {"bytes", launch.bytes},
                        {"flops", launch.flops},
                        {"added_us", launch.microseconds}}}});
    clock += shown;
  }
  return Json{{"traceEvents", events}}.dump();
}

}  // namespace

std::vector<Timed> by_layer(const std::vector<Timed>& launches) {
  std::vector<Timed> layers;
  Timed total{"total"};
  for (const Timed& launch : launches) {
    const std::string name = join(split(launch.layer, '.'), ".", [](const std::string& part) {
      return !part.empty() && part.find_first_not_of("0123456789") == std::string::npos ? "*" : part;
    });
    auto layer = std::ranges::find(layers, name, &Timed::layer);
    if (layer == layers.end()) layer = layers.insert(layer, {name});
    for (Timed* sum : {&*layer, &total}) {
      sum->bytes += launch.bytes;
      sum->flops += launch.flops;
      sum->microseconds += launch.microseconds;
    }
  }
  layers.push_back(total);
  return layers;
}

Profile profile(const ProfileOptions& options) {
  alarm(options.time_limit);
  const Json manifest = read_manifest(options.bundle);
  const NamedTensors inputs =
      options.inputs ? read_safetensors(*options.inputs, ForeignTypes::kKeep) : example_inputs(options.bundle);
  Session session(options.bundle, options.device);
  const NamedTensors outputs = session.run(inputs);
  if (options.outputs) write_safetensors(*options.outputs, outputs);

  std::vector<Timed> launches = launches_for(manifest, inputs);
  {
    Progress progress("timing launches", launches.size());
    double before = 0;
    for (size_t i = 0; i < launches.size(); ++i, progress.advance()) {
      session.limit_launches(i + 1);
      const double through = microseconds_per_run(session);
      launches[i].microseconds = through - std::exchange(before, through);
    }
  }
  if (options.trace) write_file(*options.trace, trace_of(launches));
  return {parse_target(running_plan(manifest).at("target")), launches};
}

}  // namespace ingot
