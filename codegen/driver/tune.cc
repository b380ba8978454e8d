// Candidates are timed in place, within the whole model, since what is fastest depends on a kernel's neighbours.
// One trial changes every problem at once; a trial that fails is repeated one problem at a time.
#include "codegen/driver/tune.h"

#include <algorithm>
#include <cmath>

#include "codegen/driver/manifest.h"
#include "codegen/driver/pipeline.h"
#include "codegen/graph/tensor_rows.h"
#include "codegen/support/error.h"
#include "codegen/support/parallel.h"
#include "codegen/support/safetensors.h"
#include "codegen/user_kernels/binaries/cubin.h"

namespace ingot {
namespace {

using Configurations = std::map<std::string, std::string>;

struct Trial {
  Configurations changes;
  std::string failure = {};
  std::map<std::string, double> microseconds = {};  // For one launch of each problem.
  Path folder = {};
};

struct Squares {
  double of_differences = 0;
  double of_expected = 0;
};

Squares squares_of(const Tensor& got, const Tensor& expected) {
  const Floats a = floats_of_row(got, 0);
  const Floats b = floats_of_row(expected, 0);
  Squares sums;
  for (size_t i = 0; i < b.size(); ++i) {
    if (!std::isfinite(b[i])) continue;
    sums.of_differences += double{a[i] - b[i]} * (a[i] - b[i]);
    sums.of_expected += double{b[i]} * b[i];
  }
  return sums;
}

// Configurations sum in different orders, so they agree only to rounding.
bool agrees(const Tensor& got, const Tensor& expected) {
  constexpr double kTolerance = 0.03;
  constexpr int64_t kPiece = 1 << 15;
  if (got.shape != expected.shape || !is_float(expected.dtype)) return got.shape == expected.shape;
  if (got.bytes.view() == expected.bytes.view()) return true;
  const int64_t count = element_count(got.shape);
  std::vector<Squares> pieces((count + kPiece - 1) / kPiece);
  parallel_for(pieces.size(), [&](size_t i) {
    const int64_t first = static_cast<int64_t>(i) * kPiece;
    const int64_t length = std::min(kPiece, count - first);
    const auto piece = [&](const Tensor& x) {
      return Tensor{x.dtype, {length}, x.bytes.slice(byte_count(x.dtype, first), byte_count(x.dtype, length))};
    };
    pieces[i] = squares_of(piece(got), piece(expected));
  });
  double room = 0;
  for (const Squares& sums : pieces) room += kTolerance * kTolerance * sums.of_expected - sums.of_differences;
  return room >= 0;
}

int64_t stack_bytes(const Path& bundle) {
  int64_t total = 0;
  for (const auto& file : std::filesystem::recursive_directory_iterator(bundle)) {
    if (file.path().extension() != ".cubin") continue;
    for (const BinaryKernel& kernel : parse_cubin(read_file(file.path())).kernels) total += kernel.stack_bytes;
  }
  return total;
}

class Tuner {
 public:
  Tuner(const TuneOptions& options, Path tool)
      : options_(options),
        tool_(std::move(tool)),
        translation_(translate(options.compile.inputs, options.compile.model, {options.compile.nvcc})) {}

  void run(const std::function<void(const TunedProblem&)>& report) {
    require(translation_.bundle.plans().size() == 1, "tune takes one target: the GPU that it runs on");
    const Path& file = options_.compile.output;
    Tuning result = std::filesystem::exists(file) ? Tuning::parse(read_file(file), file.string()) : Tuning{};
    baseline_.folder = scratch_.path() / "baseline";
    write_bundle(translation_, baseline_.folder, {options_.compile.nvcc}, true);
    baseline_stack_bytes_ = stack_bytes(baseline_.folder);
    measure(baseline_);
    require(baseline_.failure.empty(), "the model does not run untuned: {}", baseline_.failure);

    std::vector<Trial> trials = run_trials(first_trials());
    std::vector<Trial> singles;
    for (const Trial& trial : trials) {
      if (trial.failure.empty() || trial.changes.size() == 1) continue;
      for (const auto& change : trial.changes) singles.push_back({{change}});
    }
    std::ranges::copy(run_trials(singles), std::back_inserter(trials));
    for (const auto& [problem, unused] : baseline_.microseconds) {
      const TunedProblem tuned = results_for(problem, trials);
      report(tuned);
      require(!tuned.timed.empty(), "no candidate works for {}", problem);
      result.measured[problem] = tuned.timed[0].second;
    }
    write_file_atomically(file, result.text());
  }

 private:
  std::vector<Trial> first_trials() const {
    std::vector<Trial> trials;
    for (const auto& [problem, candidates] : translation_.tuning.choices) {
      if (!baseline_.microseconds.contains(problem)) continue;
      const size_t count = std::min(candidates.size(), options_.candidates);
      trials.resize(std::max(trials.size(), count));
      for (size_t i = 0; i < count; ++i) trials[i].changes[problem] = candidates[i];
    }
    return trials;
  }

  std::vector<Trial> run_trials(std::vector<Trial> trials) {
    for (Trial& trial : trials) trial.folder = scratch_.path() / std::to_string(folders_++);
    Progress progress("compiling and timing trials", 2 * trials.size());
    parallel_for(trials.size(), [&](size_t i) {
      build(trials[i]);
      progress.advance();
    });
    for (Trial& trial : trials) {
      if (trial.failure.empty()) measure(trial);
      std::filesystem::remove_all(trial.folder);
      progress.advance();
    }
    return trials;
  }

  void run_tool(Command arguments, Trial& trial) const {
    arguments.insert(arguments.begin(), tool_.string());
    const ProcessResult result = run_process(arguments);
    if (!result.succeeded) trial.failure = result.output.substr(0, result.output.find_last_not_of('\n') + 1) + ".";
  }

  void build(Trial& trial) const {
    const CompileOptions& compile = options_.compile;
    Tuning tuning{translation_.tuning.measured};
    for (const auto& [problem, configuration] : trial.changes) tuning.measured[problem] = configuration;
    const Path file = trial.folder / "tuning.txt";
    write_file(file, tuning.text());
    Command command = {"compile",
                       "-o",
                       trial.folder.string(),
                       "--tuning",
                       file.string(),
                       "--no-weights",
                       "--target",
                       translation_.bundle.plans()[0].target.name};
    command.insert(command.end(), compile.inputs.begin(), compile.inputs.end());
    for (const std::string& size : compile.model.sizes) command.insert(command.end(), {"--size", size});
    if (compile.model.dtype) command.insert(command.end(), {"--dtype", *compile.model.dtype});
    if (compile.nvcc) command.insert(command.end(), {"--nvcc", *compile.nvcc});
    for (const std::string& plan : compile.model.kernels) command.insert(command.end(), {"--kernels", plan});
    for (const std::string& glob : compile.model.keep_f32) command.insert(command.end(), {"--keep-f32", glob});
    if (compile.model.quantize) command.insert(command.end(), {"--quantize", *compile.model.quantize});
    for (const std::string& glob : compile.model.no_quantize) command.insert(command.end(), {"--no-quantize", glob});
    if (compile.model.kv_dtype) command.insert(command.end(), {"--kv-dtype", *compile.model.kv_dtype});
    for (const std::string& adapter : compile.model.adapters) command.insert(command.end(), {"--adapter", adapter});
    if (compile.model.no_fusion) command.emplace_back("--no-fusion");
    if (compile.model.tf32) command.emplace_back("--tf32");
    run_tool(command, trial);
    if (trial.failure.empty() && stack_bytes(trial.folder) > baseline_stack_bytes_)
      trial.failure = "it spills registers";
    std::filesystem::create_symlink(baseline_.folder / "weights.safetensors", trial.folder / "weights.safetensors");
  }

  // In a child process, so that a hang or a lost context ends only this trial.
  void measure(Trial& trial) const {
    const Path outputs = trial.folder / "outputs.safetensors";
    const Path trace = trial.folder / "trace.json";
    Command command = {"profile",      trial.folder.string(), "--overlapped",
                       "--outputs",    outputs.string(),      "--trace",
                       trace.string(), "--time-limit",        std::to_string(options_.time_limit)};
    if (options_.entry) command.insert(command.end(), {"--entry", *options_.entry});
    for (const std::string& input : options_.inputs) command.insert(command.end(), {"--inputs", input});
    run_tool(command, trial);
    if (!trial.failure.empty()) return;
    const NamedTensors expected = read_safetensors(baseline_.folder / outputs.filename());
    for (const auto& [name, tensor] : read_safetensors(outputs)) {
      if (!agrees(tensor, expected.at(name))) trial.failure = fmt::format("'{}' is wrong", name);
    }
    std::map<std::string, int> launches;
    for (const Json& event : Json(parse_json(read_file(trace), "the trace").at("traceEvents"))) {
      const std::string problem = event.at("args").at("problem");
      if (problem.empty()) continue;
      trial.microseconds[problem] += event.at("dur").get<double>();
      ++launches[problem];
    }
    for (auto& [problem, total] : trial.microseconds) total /= launches[problem];
  }

  static TunedProblem results_for(const std::string& problem, const std::vector<Trial>& trials) {
    TunedProblem tuned{problem};
    for (const Trial& trial : trials) {
      if (!trial.changes.contains(problem)) continue;
      const std::string& configuration = trial.changes.at(problem);
      if (trial.failure.empty() && trial.microseconds.contains(problem))
        tuned.timed.emplace_back(trial.microseconds.at(problem), configuration);
      if (!trial.failure.empty() && trial.changes.size() == 1) tuned.dropped.emplace_back(configuration, trial.failure);
    }
    if (!tuned.timed.empty()) tuned.modelled = tuned.timed[0].second;
    std::ranges::sort(tuned.timed);
    return tuned;
  }

  const TuneOptions& options_;
  Path tool_;
  Translation translation_;
  ScratchDirectory scratch_;
  Trial baseline_;
  int64_t baseline_stack_bytes_ = 0;
  int folders_ = 0;
};

}  // namespace

void tune(const TuneOptions& options, const Path& tool, const std::function<void(const TunedProblem&)>& report) {
  Tuner(options, tool).run(report);
}

}  // namespace ingot
