#include <future>

#include "codegen/driver/bundle_update.h"
#include "codegen/driver/manifest.h"
#include "codegen/driver/pipeline.h"
#include "codegen/support/error.h"
#include "codegen/toolchain/compiler.h"
#include "codegen/weights/recipe.h"
#include "codegen/weights/weights.h"

namespace ingot {
namespace {

namespace fs = std::filesystem;

constexpr const char* kRuntimeObject = "runtime.o";

std::vector<Compilation> kernel_compilations(const Bundle& bundle, const CompilerChoices& choices) {
  std::vector<Compilation> jobs;
  std::optional<Compiler> compiler;
  for (const Plan& plan : bundle.plans()) {
    for (const Target& form : code_forms(plan)) {
      for (const Kernel& kernel : plan.kernels) {
        const std::string source = source_path(kernel);
        const std::string image = image_path(kernel, form);
        if (image == source || !kernel.binary.empty()) continue;
        if (!compiler) compiler = Compiler::at(bundle.device().find_kernel_compiler(choices));
        Command command = bundle.device().compile_command(compiler->path, form, source, image);
        const Command flags = bundle.device().generated_kernel_flags();
        command.insert(command.begin() + 1, flags.begin(), flags.end());
        jobs.push_back({*compiler, command, source, image, {}, bundle.device().preprocessor_flag_prefix()});
      }
    }
  }
  return jobs;
}

Command host_command(const Compiler& compiler, const std::string& optimisation, const Command& rest) {
  Command command = {compiler.path.string(), "-std=c++17", optimisation, "-fPIC", "-fvisibility=hidden", "-pthread"};
  command.insert(command.end(), rest.begin(), rest.end());
  return command;
}

// The runtime is the same for every model, so it is compiled apart and almost always comes from the cache.
Compilation runtime_compilation(const Compiler& compiler) {
  return {compiler, host_command(compiler, "-O1", {"-c", "include/runtime.cpp", "-o", kRuntimeObject}),
          "include/runtime.cpp", kRuntimeObject};
}

// So that the library needs no libstdc++ where it runs. Some distributions keep the archive in a package of its own.
Command cxx_runtime_flags(const Compiler& compiler) {
  if (run_process({compiler.path.string(), "-print-file-name=libstdc++.a"}).output != "libstdc++.a\n")
    return {"-static-libstdc++", "-static-libgcc"};
  print_warnings(
      {fmt::format("{} has no libstdc++.a, so the library will need libstdc++.so where it runs; install "
                   "libstdc++-static to avoid that",
                   compiler.path.string())});
  return {};
}

// The runtime is linked first, so that its copies of inline functions are the ones kept.
Compilation library_compilation(const Compiler& compiler, const Bundle& bundle) {
  Compilation job{compiler, {}, bundle.name + ".cpp", "lib" + bundle.name + ".so", {kRuntimeObject, kExportsFile}};
  job.command = host_command(compiler, "-O2",
                             {"-shared", "-DINGOT_SEPARATE_RUNTIME", kRuntimeObject, job.source, "-o", job.output,
                              "-ldl", fmt::format("-Wl,--gc-sections,--version-script={}", kExportsFile)});
  for (const std::string& flag : cxx_runtime_flags(compiler)) job.command.push_back(flag);
  for (const std::string& flag : bundle.device().library_flags()) job.command.push_back(flag);
  for (const Plan& plan : bundle.plans()) {
    for (const Target& form : code_forms(plan)) {
      for (const Kernel& kernel : plan.kernels) job.other_inputs.push_back(image_path(kernel, form));
    }
  }
  return job;
}

}  // namespace

BuildSummary write_bundle(const Translation& translation, const Path& folder, const CompilerChoices& compilers,
                          bool build_library, bool with_weights) {
  const Bundle& bundle = translation.bundle;
  std::vector<Compilation> jobs = kernel_compilations(bundle, compilers);
  const std::optional<Compiler> host = build_library ? std::optional(Compiler::for_host()) : std::nullopt;
  const std::string toolkit = jobs.empty() ? "" : jobs[0].compiler.version;
  BundleUpdate update(folder);
  const Path& staged = update.staged();

  for (const auto& [path, text] : emit_sources(bundle)) write_file(staged / path, text);
  for (const Path& file : translation.text_files) write_file(staged / "text" / file.filename(), read_file(file));
  BuildSummary summary;
  for (const Plan& plan : bundle.plans()) {
    summary.kernels += plan.kernels.size();
    for (const Kernel& kernel : plan.kernels) {
      if (!kernel.binary.empty()) write_file(staged / image_path(kernel, plan.target), kernel.binary);
    }
  }
  const CodeCache cache;
  if (host) jobs.insert(jobs.begin(), runtime_compilation(*host));
  summary.compiled = compile_all(jobs, staged, cache, "compiling kernels");
  // The library takes one core, so the weights are written meanwhile.
  std::future<size_t> built;
  if (host) {
    built = std::async(std::launch::async, [&, job = library_compilation(*host, bundle)] {
      return compile_all({job}, staged, cache, "building the library");
    });
  }
  if (with_weights)
    print_warnings(write_weights(translation.graphs.weights, bundle.weights, staged / "weights.safetensors"));
  if (host) {
    summary.compiled += built.get();
    fs::remove(staged / kRuntimeObject);
    fs::permissions(staged / ("lib" + bundle.name + ".so"), fs::perms(0755));
  }
  std::set<std::string> states;
  for (const auto& [name, offset] : StateLayout::of(bundle).offsets) states.insert(name);
  write_recipe(states, translation.graphs.weights, translation.unsaved, translation.foldable, staged);

  write_file(staged / kManifestFile, emit_manifest(bundle, update.staged_files(), toolkit));
  update.commit();
  return summary;
}

}  // namespace ingot
