#include <algorithm>

#include "codegen/emit/bundle.h"
#include "codegen/support/includes.h"
#include "codegen/support/text.h"

namespace ingot {

const EmbeddedFiles& notice_files();
const EmbeddedFiles& template_files();

namespace {

using Files = std::map<std::string, std::string>;

// One pass, so that a value is never itself taken for a placeholder.
std::string fill_template(std::string_view name, const std::map<std::string, std::string>& values) {
  const std::vector<std::string> parts = split(template_files().at(name), '@');
  std::string text;
  for (size_t i = 0; i < parts.size(); ++i) text += i % 2 == 0 ? parts[i] : values.at(parts[i]);
  return text;
}

std::string signature_comment(const Plan& plan) {
  std::string text;
  for (const auto& [role, word] : {std::pair(Role::kInput, "input "), {Role::kOutput, "output"}}) {
    for (const Buffer* buffer : plan.buffers_in_role(role)) {
      text += fmt::format(
          " *   {} {}: {}\n", word, buffer->position,
          replace_all(to_comment(fmt::format("{} {}[{}]", buffer->name, buffer->dtype, join(buffer->shape))), "/*",
                      "/ *"));
    }
  }
  return text;
}

void add_included(std::string_view source, const EmbeddedFiles& available, Files& files) {
  for (std::string name : included_names(source)) {
    name = replace_all(replace_all(name, "../", ""), "include/", "");
    const auto found = available.find(name);
    if (found != available.end() && files.emplace("include/" + name, found->second).second)
      add_included(found->second, available, files);
  }
}

// A user's kernel may include CUTLASS, from the tool's copy.
bool may_hold_cutlass(const Bundle& bundle) {
  return std::ranges::any_of(bundle.plans(), [](const Plan& plan) {
    return std::ranges::any_of(plan.kernels, [](const Kernel& kernel) { return !kernel.binary.empty(); });
  });
}

}  // namespace

std::string notice_of(const std::vector<std::string>& projects) {
  std::string text(notice_files().at("preface.txt"));
  for (const std::string& project : projects) text += notice_files().at(project + ".txt");
  return text;
}

std::string source_path(const Kernel& kernel) { return fmt::format("kernels/{}.cu", kernel.name); }

std::string image_path(const Kernel& kernel, const Target& target) {
  return target.device->image_path(source_path(kernel), target);
}

std::vector<Target> code_forms(const Plan& plan) {
  std::vector<Target> forms = {plan.target};
  const std::optional<PortableCode>& portable = plan.target.portable_code;
  if (portable && std::ranges::all_of(plan.kernels, [](const Kernel& kernel) { return kernel.binary.empty(); })) {
    Target target = plan.target;
    target.architecture = portable->architecture;
    target.name = target.device->name() + ":" + target.architecture;
    forms.push_back(target);
  }
  return forms;
}

Files emit_sources(const Bundle& bundle) {
  const ModelSource model = emit_model(bundle);
  const std::map<std::string, std::string> values = {
      {"NAME", bundle.name},
      {"TARGETS", join(bundle.plans(), ", ", [](const Plan& plan) { return plan.target.name; })},
      {"SIGNATURE", join(bundle.entries, "",
                         [&](const BundleEntry& entry) {
                           return (bundle.entries.size() > 1 ? " * " + entry.name + "\n" : "") +
                                  signature_comment(entry.plans[0]);
                         })},
      {"KERNELS", model.kernels},
      {"DEFINITIONS", model.definitions},
      {"LOADER_ENTRY", bundle.name == "ingot" ? "" : fill_template("loader_entry.cpp.in", {})},
  };
  Files files = {{bundle.name + ".h", fill_template("model.h.in", values)},
                 {bundle.name + ".cpp", fill_template("model.cpp.in", values)},
                 {"CMakeLists.txt", fill_template("CMakeLists.txt.in", values)},
                 {"BUILD", fill_template("BUILD.in", values)},
                 {kExportsFile, fill_template("exports.map.in", values)}};
  for (const Plan& plan : bundle.plans()) {
    for (const Kernel& kernel : plan.kernels) {
      if (!kernel.source.empty()) files[source_path(kernel)] = kernel.source;
    }
  }

  EmbeddedFiles available = runtime_files();
  available.insert(bundle.device().shipped_files().begin(), bundle.device().shipped_files().end());
  if (bundle.language_model) available.insert(generation_files().begin(), generation_files().end());
  std::string& runtime = files["include/runtime.cpp"] = "// The whole runtime as one translation unit.\n";
  for (const auto& [name, text] : available) {
    if (name.ends_with(".cpp")) runtime += fmt::format("#include \"{}\"\n", name);
  }
  files["include/ingot_loader.h"] = available.at("ingot_loader.h");
  for (const auto& [path, text] : Files(files)) add_included(text, available, files);
  files[kNoticeFile] = notice_of(may_hold_cutlass(bundle) ? std::vector<std::string>{"cutlass", "dlpack"}
                                                          : std::vector<std::string>{"dlpack"});
  return files;
}

}  // namespace ingot
