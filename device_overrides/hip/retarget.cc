#include "device_overrides/hip/retarget.h"

#include <ranges>

#include "codegen/support/error.h"
#include "codegen/support/json.h"
#include "codegen/support/text.h"
#include "device_overrides/hip/source_commands.h"

namespace ingot {
namespace {

// Clang's -ffast-math would also assume that there are no infinities, which nvcc's does not.
constexpr std::pair<std::string_view, const char*> kFlags[] = {
    {"use_fast_math",
     "-fgpu-approx-transcendentals -fgpu-flush-denormals-to-zero -fno-hip-fp32-correctly-rounded-divide-sqrt"},
    {"ftz=true", "-fgpu-flush-denormals-to-zero"},
    {"fmad=false", "-ffp-contract=off"},
    {"expt-relaxed-constexpr", ""},
    {"expt-extended-lambda", ""},
    {"extended-lambda", ""},
    {"O3", ""}};

Command for_clang(const Command& flags, const Target& target, Toolbox& toolbox) {
  Command translated;
  for (const std::string& flag : flags) {
    const std::string bare = flag.substr(std::min(flag.find_first_not_of('-'), flag.size()));
    const auto* known = std::ranges::find_if(kFlags, [&](const auto& row) { return row.first == bare; });
    if (known != std::end(kFlags)) {
      std::ranges::copy(split(known->second, ' '), std::back_inserter(translated));
    } else if (bare.starts_with("std=")) {
      translated.push_back("-" + bare);
    } else if (flag.size() > 2 && (flag.starts_with("-D") || flag.starts_with("-U") || flag.starts_with("-I"))) {
      translated.push_back(flag);
    } else {
      toolbox.warn(fmt::format("nvcc's flag {} is left out for {}", flag, target.name));
    }
  }
  std::erase(translated, "");
  return translated;
}

// Each piece of PTX may be an error of Clang's, and all of them are to be found.
std::string find_edits(const Unit& cuda, const Target& target, Toolbox& toolbox) {
  Invocation clang = hip_reading_flags(cuda, target, toolbox);
  append(clang.arguments, {"-DINGOT_RETARGETING", "-include", "ingot/cuda_names.h", "-ferror-limit=50"});
  return toolbox.run_helper({"--retarget"}, clang, cuda);
}

std::string place_of(const Json& finding) {
  const std::string file = finding.at("file");
  return file.empty() ? "the plan's entry or defines" : fmt::format("{}:{}", file, finding.at("line").get<int>());
}

}  // namespace

Unit retarget_to_hip(Unit unit, const Target& target, Toolbox& toolbox) {
  unit.flags = for_clang(unit.flags, target, toolbox);
  const Json found = parse_json(find_edits(unit, target, toolbox), "the output of ingot-clang");
  if (found.at("is_hip")) return unit;

  const auto describe_error = [](const Json& error) {
    return fmt::format("\n  {}: {}", place_of(error), error.at("text").get<std::string>());
  };
  require(found.at("errors").empty(),
          "the source cannot be retargeted for {}; keep these lines under #ifndef __HIPCC__, or give HIP source as in "
          "source = {{ cuda = \"a.cu\", hip = \"a.hip\" }}:{}",
          target.name, join(found.at("errors"), "", describe_error));
  for (const Json& line : target.warp_size != 32 ? found.at("fixed_warps") : Json::array()) {
    toolbox.warn(
        fmt::format("{}: a warp size of 32 is hard-wired here; a wavefront of {} lanes runs as two such warps, which "
                    "must not wait for each other",
                    place_of(line), target.warp_size));
  }

  // From the last to the first, so that no edit moves another.
  const std::vector<Json> edits = found.at("edits");
  for (const Json& edit : std::views::reverse(edits)) {
    const Path file = edit.at("file").get<std::string>();
    if (!file.empty() && !unit.replaced.contains(file)) unit.replaced[file] = read_file(file);
    std::string& text = file.empty() ? unit.text : unit.replaced[file];
    require(edit.at("offset") < text.size(), "{} changed while it was being read", file.string());
    text.replace(edit.at("offset").get<size_t>(), edit.at("length").get<size_t>(), edit.at("text").get<std::string>());
  }
  unit.text.insert(
      0, fmt::format("#include <ingot/{}>\n", found.at("keeps_cuda_names") ? "cuda_names.h" : "cuda_on_hip.h"));
  return unit;
}

}  // namespace ingot
