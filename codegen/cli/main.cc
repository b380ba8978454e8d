#include <CLI/CLI.hpp>
#include <cerrno>
#include <climits>
#include <cstdio>
#include <cstring>

#include "codegen/cli/commands.h"
#include "codegen/support/error.h"

namespace ingot {
namespace {

// The options outlive the parse, which is when the command runs.
template <class Options>
std::pair<CLI::App*, Options*> add_command(CLI::App& app, const char* name, const char* summary,
                                           void (*command)(const Options&)) {
  CLI::App* parser = app.add_subcommand(name, summary);
  const auto options = std::make_shared<Options>();
  parser->callback([command, options] { command(*options); });
  return {parser, options.get()};
}

void add_model_options(CLI::App& parser, ModelOptions& options) {
  parser
      .add_option(
          "--target", options.targets,
          "cuda:sm_90a, cuda:sm_80, hip:gfx942, host and so on; the default is the GPU present, else cuda:sm_90a")
      ->allow_extra_args(false);
  parser.add_option("--name", options.name, "The library's name; the default is the input's stem");
  parser
      .add_option("--dtype", options.dtype,
                  "Run a float32 model in this type, accumulating in float32; a language model's folder also takes f32")
      ->check(CLI::IsMember({"f16", "bf16", "f32"}));
  // One at a time, since CLI11 would take a list's "[1-9]" for several values.
  parser
      .add_option_function<std::string>(
          "--keep-f32", [&options](const std::string& glob) { options.keep_f32.push_back(glob); },
          "Exempt the layers that match this glob from --dtype and --quantize; repeat it for more")
      ->trigger_on_parse();
  parser.add_option("--quantize", options.quantize, "Round the weights of matrix products, and keep them packed")
      ->check(CLI::IsMember({"int4", "int8", "fp8"}));
  parser
      .add_option_function<std::string>(
          "--no-quantize", [&options](const std::string& glob) { options.no_quantize.push_back(glob); },
          "Exempt the layers that match this glob from --quantize alone; repeat it for more")
      ->trigger_on_parse();
  parser.add_option("--kv-dtype", options.kv_dtype, "The type of a language model's cache")
      ->check(CLI::IsMember({"fp8"}));
  parser
      .add_option("--adapter", options.adapters,
                  "NAME=FOLDER: a PEFT LoRA that a language model's requests may choose; repeat it for more")
      ->allow_extra_args(false);
  parser.add_flag("--tf32", options.tf32,
                  "Let float32 matrix products round their operands to tf32 on NVIDIA's tensor cores");
  parser.add_option("--size", options.sizes, "NAME=MIN:MAX bounds a size that depends on data; repeat it for more")
      ->allow_extra_args(false);
  parser.add_option("--tuning", options.tuning, "A file that `ingot tune` wrote");
  parser
      .add_option("--kernels", options.kernels,
                  "A plan that implements one of the model's operators; repeat it for more")
      ->allow_extra_args(false);
  parser.add_flag("--no-fusion", options.no_fusion, "Give every operation its own kernel, for debugging");
}

// What follows the bundle counts as an input too, so that one --inputs may be followed by several.
CLI::Option* add_inputs(CLI::App& parser, std::vector<std::string>& inputs, const std::string& more_help) {
  CLI::Option* option = parser.add_option_function<std::string>(
      "--inputs", [&inputs](const std::string& source) { inputs.push_back(source); },
      "A safetensors or .npz file, or NAME=FILE.npy for each input" + more_help);
  parser
      .add_option_function<std::vector<std::string>>(
          "more",
          [&inputs](const std::vector<std::string>& more) { inputs.insert(inputs.end(), more.begin(), more.end()); },
          "Further values of --inputs")
      ->trigger_on_parse();
  return option->trigger_on_parse();
}

constexpr const char* kMadeUpInputs = "; the default is made-up values in the exported shapes";

void add_compile(CLI::App& app) {
  const auto [parser, options] =
      add_command(app, "compile", "Turn a model into a bundle, and build its library", compile_command);
  parser
      ->add_option("input", options->inputs,
                   "A .pt2 from torch.export.save, an .onnx, a plan.toml, or a Hugging Face language model's folder or "
                   "name; NAME=FILE for each of several entries")
      ->required();
  parser->add_option("-o,--output", options->output, "The bundle's folder")->required();
  add_model_options(*parser, options->model);
  parser->add_option("--nvcc", options->nvcc, "The CUDA compiler");
  parser->add_flag("--no-weights", options->no_weights, "Leave out weights.safetensors");
  parser->add_flag("--no-build", options->no_build, "Write the sources and kernel binaries, but not the library");
}

void add_run(CLI::App& app) {
  const auto [parser, options] = add_command(app, "run", "Run a bundle on tensors from a file", run_on_files);
  parser->add_option("bundle", options->bundle, "The bundle's folder")->required();
  add_inputs(*parser, options->inputs, "; repeat it with --outputs for several runs of one runner")->required();
  const auto add_output = [&run = *options](const std::string& file) {
    run.outputs.push_back(file);
    run.inputs_before.push_back(run.inputs.size());
  };
  parser->add_option_function<std::string>("--outputs", add_output, "The .npz, .npy or safetensors file to write")
      ->required()
      ->trigger_on_parse();
  parser->add_option("--entry", options->entries, "The entry to run; repeat it to give each run its own")
      ->allow_extra_args(false);
  parser->add_option("--seed", options->seed, "For a model that draws random numbers");
  parser->add_option("--dump", options->dump, "Write what each launch computes into this folder");
  parser->add_flag("--check-nan", options->check_nan, "Fail, naming the first layer that makes a NaN or an infinity");
  parser->add_option("--device", options->device, "The GPU's number");
}

void add_compare(CLI::App& app) {
  const auto [parser, options] = add_command(
      app, "compare", "Run two bundles of one model, and name the first layer where they part", compare_command);
  parser->add_option("first", options->first, "A bundle's folder")->required();
  parser->add_option("second", options->second, "The other's")->required();
  add_inputs(*parser, options->inputs, "")->required();
  parser
      ->add_option("--tolerance", options->tolerance,
                   "The relative difference that counts; the default suits the narrowest type")
      ->check(CLI::NonNegativeNumber);
  parser->add_option("--device", options->device, "The GPU's number");
}

void add_bench(CLI::App& app) {
  const auto [parser, options] =
      add_command(app, "bench", "Time a bundle from call to synchronised stream", bench_command);
  parser->add_option("bundle", options->bundle, "The bundle's folder")->required();
  add_inputs(*parser, options->inputs, kMadeUpInputs);
  parser->add_option("--entry", options->entry, "The entry to time");
  parser->add_option("--runs", options->runs, "How many runs to time")->check(CLI::PositiveNumber);
  parser->add_option("--device", options->device, "The GPU's number");
}

void add_profile(CLI::App& app) {
  const auto [parser, options] = add_command(app, "profile", "Time each launch and layer of a bundle", profile_command);
  parser->add_option("bundle", options->bundle, "The bundle's folder")->required();
  add_inputs(*parser, options->inputs, kMadeUpInputs);
  parser->add_option("--outputs", options->outputs,
                     "Write the first run's outputs to this .npz, .npy or safetensors file");
  parser->add_option("--entry", options->entry, "The entry to time");
  parser->add_option("--trace", options->trace, "Write a trace that Perfetto opens");
  parser->add_flag("--overlapped", options->overlapped,
                   "Time what each launch adds to a run, not each alone; this is slower");
  parser->add_option("--time-limit", options->time_limit, "Give up after this many seconds");
  parser->add_option("--device", options->device, "The GPU's number");
}

void add_tune(CLI::App& app) {
  const auto [parser, options] =
      add_command(app, "tune", "Time kernel configurations on the GPU, for compile --tuning", tune_command);
  parser->add_option("input", options->compile.inputs, "A .pt2 from torch.export.save, or an .onnx")->required();
  parser
      ->add_option("-o,--output", options->compile.output,
                   "The tuning file; what it already holds for other problems is kept")
      ->required();
  add_model_options(*parser, options->compile.model);
  parser->add_option("--nvcc", options->compile.nvcc, "The CUDA compiler");
  parser
      ->add_option("--inputs", options->inputs,
                   std::string("A safetensors or .npz file, or NAME=FILE.npy, repeated for each input") + kMadeUpInputs)
      ->allow_extra_args(false);
  parser->add_option("--entry", options->entry, "The entry to tune");
  parser->add_option("--candidates", options->candidates, "How many of the cost model's best to try for each problem")
      ->check(CLI::PositiveNumber);
  parser->add_option("--time-limit", options->time_limit, "Seconds after which a candidate counts as hung");
}

void add_inspect(CLI::App& app) {
  const auto [parser, options] =
      add_command(app, "inspect", "Show inputs, outputs, memory, kernels and executors", inspect_command);
  parser
      ->add_option(
          "input", options->inputs,
          "A bundle's folder, a .pt2, an .onnx, a plan.toml, or kernels: .cu, .cubin, .fatbin, .ptx, .hip, .hsaco")
      ->required();
  add_model_options(*parser, options->model);
  parser->add_flag("--graph", options->graph, "Print a model's Graph after the passes");
  parser->add_flag("--plan", options->plan, "Print a model's Plan");
  parser->add_flag("--candidates", options->candidates,
                   "Print each kernel's configurations, in the cost model's order");
  parser->add_flag("--retargeted", options->retargeted, "Print a CUDA source as it is compiled for a hip target");
}

void add_pack(CLI::App& app) {
  const auto [parser, options] =
      add_command(app, "pack", "Turn a checkpoint into new weights for a bundle", pack_command);
  parser->add_option("bundle", options->bundle, "The bundle's folder")->required();
  parser
      ->add_option(
          "checkpoint", options->checkpoints,
          "A safetensors file, its shards or their folder, an .npz or an .onnx; a PEFT LoRA's folder is merged in")
      ->required();
  parser->add_option("-o,--output", options->output, "The weights file to write")->required();
  parser->add_option("--prefix", options->prefix, "Read only the tensors whose names start so");
}

void add_triton(CLI::App& app) {
  const auto [parser, options] =
      add_command(app, "triton", "Add a bundle to a Triton Inference Server model repository", triton_command);
  parser->add_option("bundle", options->bundle, "The bundle's folder")->required();
  parser->add_option("-o,--output", options->repository, "The model repository")->required();
  parser->add_option("--name", options->name, "The model's name in the server; the default is the bundle's");
  parser->add_option("--weights", options->weights, "A file that `ingot pack` wrote; the default is the bundle's own");
  const auto add_count = [&command = *parser](const char* flag, int& value, const char* summary, int least = 1) {
    command.add_option(flag, value, summary)->check(CLI::Range(least, INT_MAX))->capture_default_str();
  };
  add_count("--model-version", options->version, "The version to add");
  add_count("--instances", options->instances, "Runs at once on each device, sharing one copy of the weights");
  add_count("--max-batch", options->max_batch, "Join requests up to this many rows, which must be independent", 0);
  add_count("--queue-microseconds", options->queue_microseconds, "How long a request may wait for others to join", 0);
  parser->add_flag(
      "--pad", options->pad,
      "Join requests of different lengths too, by padding them at the end, which must not change their results");
  parser
      ->add_option("--pad-value", options->pad_values,
                   "NAME=VALUE pads that input with this in place of 0; repeat it for more")
      ->allow_extra_args(false);
  add_count("--sequences", options->sequences, "For a model with state, the sequences that each instance holds");
}

void add_generation_commands(CLI::App& app) {
  const auto [parser, options] =
      add_command(app, "generate", "Run a file of requests through a language model, as one batch", generate_command);
  parser->add_option("bundle", options->bundle, "The bundle's folder")->required();
  parser->add_option("--requests", options->requests, "JSON lines, such as {\"tokens\": [1, 2], \"max_new_tokens\": 8}")
      ->required();
  const auto add_count = [&command = *parser](const char* flag, auto& value, const char* summary) {
    command.add_option(flag, value, summary)->check(CLI::Range(1, INT_MAX));
  };
  add_count("--cache-tokens", options->generator.cache_tokens,
            "The pool's size; the default is most of the free memory");
  add_count("--step-tokens", options->generator.step_tokens, "The most tokens that one step computes");
  add_count("--most-running", options->generator.most_running, "The most requests in one step");
  parser->add_flag("--no-prefix-cache", options->generator.no_prefix_cache, "Share no pages between requests");
  parser->add_flag("--stats", options->stats, "Print the scheduler's counts on standard error");
  parser->add_option("--device", options->device, "The GPU's number");

  // Text belongs to the Python package, which also parses these commands' flags.
  for (const auto& [name, summary] : {std::pair("chat", "Talk to a language model"),
                                      {"serve", "Serve a language model on OpenAI's routes, through NVIDIA Dynamo"}}) {
    CLI::App* command = app.add_subcommand(name, summary)->prefix_command();
    command->set_help_flag();
    command->callback([command] { python_command(command->get_name(), command->remaining()); });
  }
}

void add_set_up_commands(CLI::App& app) {
  const auto [doctor, nvcc] =
      add_command(app, "doctor", "Say which compilers and GPUs were found, and what is missing", doctor_command);
  doctor->add_option("--nvcc", *nvcc, "The CUDA compiler");
  const auto [cache, size] = add_command(app, "cache", "Show the code cache's place and size", cache_command);
  cache->add_option("--prune", *size, "First shrink it to this size, such as 500MB; 0 empties it");
  const auto [demo, output] = add_command(app, "demo", "Compile and run a small built-in transformer", demo_command);
  demo->add_option("-o,--output", *output, "Keep the CUDA bundle in this folder");
}

int run_tool(int argc, char** argv) {
  CLI::App app("Ingot compiles a PyTorch model into a small C++ library that needs only the GPU driver.", "ingot");
  app.set_version_flag("--version", "ingot 0.1.0");
  app.require_subcommand(1);
  for (const auto add : {add_compile, add_run, add_compare, add_bench, add_profile, add_tune, add_inspect, add_pack,
                         add_triton, add_generation_commands, add_set_up_commands})
    add(app);
  try {
    app.parse(argc, argv);
    return 0;
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : 2;
  }
}

// What is still in the buffer has not yet had its chance to fail.
void finish_standard_output() {
  if (std::fflush(stdout) != 0) fail("cannot write to standard output: {}", std::strerror(errno));
  require(std::ferror(stdout) == 0, "cannot write to standard output");
}

}  // namespace
}  // namespace ingot

int main(int argc, char** argv) {
  const auto report = [](const char* kind, const char* message) {
    std::fflush(stdout);
    std::fprintf(stderr, "ingot: %s: %s\n", kind, message);
    return 1;
  };
  try {
    const int status = ingot::run_tool(argc, argv);
    ingot::finish_standard_output();
    return status;
  } catch (const std::logic_error& error) {
    return report("internal error, which is a bug in Ingot", error.what());
  } catch (const std::bad_alloc&) {
    return report("error", "out of memory");
  } catch (const std::system_error& error) {
    const std::string lost_output = "cannot write to standard output: " + error.code().message();
    return report("error", std::ferror(stdout) != 0 ? lost_output.c_str() : error.what());
  } catch (const std::exception& error) {
    return report("error", error.what());
  }
}
