#include "codegen/driver/profile.h"

#include <unistd.h>

#include <algorithm>
#include <chrono>

#include "codegen/driver/launches.h"
#include "codegen/driver/manifest.h"
#include "codegen/driver/run_files.h"
#include "codegen/driver/session.h"
#include "codegen/support/error.h"
#include "codegen/support/parallel.h"
#include "device_overrides/registry.h"

namespace ingot {
namespace {

std::vector<Timed> launches_for(const Json& manifest, const NamedTensors& inputs) {
  const RunSizes sizes(manifest, inputs);
  const auto value = [&](const Json& text) { return static_cast<double>(sizes.value(text)); };
  const Target target = parse_target(running_plan(manifest).at("target"));
  std::vector<Timed> launches;
  for (const Json& launch : sizes.launches(running_plan(manifest))) {
    Timed& timed = launches.emplace_back(launch.at("layer"), launch.at("kernel"), launch.at("problem"),
                                         value(launch.at("bytes")), value(launch.at("flops")));
    if (target.bytes_per_microsecond == 0) continue;
    const double peak = target.flops_per_microsecond * launch.value("share_of_peak", 1.0);
    timed.least = std::max(timed.bytes / target.bytes_per_microsecond, timed.flops / peak);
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

// Each launch's least time between the device's own timers. Returns whether the library has those.
bool time_alone(Session& session, double run_microseconds, std::vector<Timed>& launches) {
  constexpr int kRepeats = 5;
  constexpr double kMicrosecondsToEnqueue = 10;
  // Earlier runs keep the device busy until all is enqueued, so that it never waits for the host between two timers.
  const int ahead = std::min(
      static_cast<int>(kMicrosecondsToEnqueue * static_cast<double>(launches.size()) / run_microseconds) + 1, 15);
  for (int repeat = 0; repeat < kRepeats; ++repeat) {
    session.reset();
    for (int run = 0; run < ahead; ++run) session.enqueue();
    const std::optional<std::vector<double>> times = session.time_launches(launches.size());
    if (!times) return false;
    for (size_t i = 0; i < launches.size(); ++i)
      launches[i].microseconds = repeat == 0 ? (*times)[i] : std::min(launches[i].microseconds, (*times)[i]);
  }
  return true;
}

// What each launch adds to a run of those before it. A run is never shorter than its start, so any dip is noise.
void time_overlapped(Session& session, std::vector<Timed>& launches) {
  Progress progress("timing launches", launches.size());
  std::vector<double> through(launches.size() + 1);
  for (size_t count = 1; count <= launches.size(); ++count, progress.advance()) {
    session.limit_launches(count);
    through[count] = microseconds_per_run(session);
  }
  for (size_t i = launches.size(); i-- > 0;) {
    through[i] = std::min(through[i], through[i + 1]);
    launches[i].microseconds = through[i + 1] - through[i];
  }
}

std::string with_any_number(const std::string& layer) {
  return join(split(layer, '.'), ".", [](const std::string& part) {
    return !part.empty() && part.find_first_not_of("0123456789") == std::string::npos ? "*" : part;
  });
}

std::vector<Timed> summed(std::vector<Timed> launches, std::string Timed::* key) {
  std::vector<Timed> sums;
  for (Timed& launch : launches) {
    launch.layer = with_any_number(launch.layer);
    const auto sum = std::ranges::find(sums, launch.*key, key);
    if (sum == sums.end()) {
      sums.push_back(launch);
      continue;
    }
    for (double Timed::* figure : {&Timed::bytes, &Timed::flops, &Timed::least, &Timed::microseconds})
      (*sum).*figure += launch.*figure;
    ++sum->launches;
  }
  std::ranges::stable_sort(sums, std::greater(),
                           [](const Timed& sum) { return std::pair(sum.lost(), sum.microseconds); });
  return sums;
}

std::string trace_of(const std::vector<Timed>& launches) {
  Json events = Json::array();
  double clock = 0;
  for (const Timed& launch : launches) {
    events.push_back({{"name", launch.layer},
                      {"ph", "X"},
                      {"pid", 0},
                      {"tid", 0},
                      {"ts", clock},
                      {"dur", launch.microseconds},
                      {"args",
                       {{"kernel", launch.kernel},
                        {"problem", launch.problem},
                        {"bytes", launch.bytes},
                        {"flops", launch.flops},
                        {"least_us", launch.least}}}});
    clock += launch.microseconds;
  }
  return Json{{"traceEvents", events}}.dump();
}

}  // namespace

std::vector<Timed> by_kernel(const std::vector<Timed>& launches) { return summed(launches, &Timed::kernel); }

std::vector<Timed> by_layer(const std::vector<Timed>& launches) {
  std::vector<Timed> layers = summed(launches, &Timed::layer);
  for (Timed& layer : layers) layer.kernel.clear();
  return layers;
}

Profile profile(const ProfileOptions& options) {
  alarm(options.time_limit);
  const Json manifest = read_manifest(options.bundle, options.entry);
  const NamedTensors inputs =
      options.inputs.empty() ? example_inputs(options.bundle, options.entry) : read_inputs(options.inputs, manifest);
  Session session(options.bundle, options.device, options.entry);
  const NamedTensors outputs = session.run(inputs);
  if (options.outputs) write_outputs(*options.outputs, outputs);

  std::vector<Timed> launches = launches_for(manifest, inputs);
  const double whole = microseconds_per_run(session);
  if (options.overlapped || !time_alone(session, whole, launches)) time_overlapped(session, launches);
  if (options.trace) write_file(*options.trace, trace_of(launches));
  return {launches, whole};
}

}  // namespace ingot
