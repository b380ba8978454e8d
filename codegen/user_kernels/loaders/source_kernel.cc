// Kernels that come as CUDA C++ or HIP. Clang reads their types, and the target's compiler builds them.
#include <algorithm>

#include "codegen/support/json.h"
#include "codegen/support/text.h"
#include "codegen/user_kernels/extensions/extension.h"
#include "codegen/user_kernels/loaders/user_kernel.h"

namespace ingot {
namespace {

using Kind = Parameter::Kind;

std::optional<Parameter> read_number(const Json& type) {
  const std::string kind = type.at("kind");
  const int bits = 8 * type.at("bytes").get<int>();
  if (const std::optional<Parameter> known = number_named(type.at("spelling").get<std::string>())) return known;
  return kind == "signed" || kind == "unsigned" ? number_named(fmt::format("{}{}", kind == "signed" ? 'i' : 'u', bits))
                                                : std::nullopt;
}

// The float that a type is, or that all its fields are. Vectors of integers are often just wide loads, and give none.
std::optional<Parameter> read_element(const Json& type, bool is_field = false) {
  if (std::optional<Parameter> number = read_number(type))
    return !is_field || is_float(number->dtype.value_or(DType::kI8)) ? number : std::nullopt;
  std::optional<Parameter> element;
  for (const Json& field : type.value("fields", Json::array())) {
    const std::optional<Parameter> own = read_element(field, true);
    if (!own || (element && element->dtype != own->dtype)) return std::nullopt;
    element = own;
  }
  return element;
}

// CuTe's static shapes and strides are such types.
bool holds_nothing(const Parameter& type) { return type.kind == Kind::kStruct && type.fields.empty(); }

Parameter read_parameter(const Json& type) {
  const std::string spelling = type.at("spelling");
  Parameter parameter = read_number(type).value_or(Parameter{});
  if (type.contains("target")) {
    const Json& target = type.at("target");
    const std::optional<Parameter> element = read_element(target);
    parameter = pointer_to(element ? &*element : nullptr, target.at("const"));
    parameter.multiple_of = std::min(target.at("alignment").get<int>(), 256);
  } else if (spelling == "CUtensorMap_st") {
    parameter = tensor_map_parameter();
  } else if (parameter.kind == Kind::kOpaque && type.contains("fields") &&
             (!type.at("fields").empty() || type.at("bytes") == 1)) {
    parameter.kind = Kind::kStruct;
    for (const Json& field : type.at("fields")) parameter.fields.push_back(read_parameter(field));
    std::erase_if(parameter.fields, holds_nothing);
  }
  parameter.name = type.at("name");
  parameter.spelling = replace_all(replace_all(spelling, " *", "*"), "*__restrict", "*");
  parameter.bytes = type.at("bytes");
  parameter.offset = type.at("offset");
  parameter.is_accessor = spelling.starts_with("at::GenericPackedTensorAccessor<") && parameter.fields.size() == 3;
  // An accessor's elements are never const, so by custom it is itself.
  if (parameter.is_accessor && type.at("const")) parameter.fields[0].use = Parameter::Use::kUnknown;
  return parameter;
}

KernelTemplate read_template(const Json& pattern) {
  KernelTemplate found{.name = pattern.at("name")};
  for (const Json& each : pattern.at("arguments"))
    found.arguments.push_back({each.at("name"), each.at("kind"), each.value("example", ""), each.at("optional")});
  for (const Json& parameter : pattern.at("parameters")) found.signature.push_back(read_parameter(parameter));
  return found;
}

std::string as_lines(const std::vector<std::string>& items) {
  return join(items, "", [](const std::string& item) { return "\n  " + item; });
}

const Setting& source_of(const KernelRequest& request) {
  return *for_target(request.kernel.at("source"), request.target);
}

Unit unit_of(const KernelRequest& request) {
  const PlanFile& file = request.scope.file();
  Unit unit;
  for (const Setting& define : request.kernel.entries("defines")) {
    const std::string value = request.interpolate(define);
    define.expect(is_identifier(define.key) && value.find_first_of("\r\n") == std::string::npos,
                  "a define is a name with a value on one line");
    unit.text += fmt::format("#define {} {}\n", define.key, value);
  }
  unit.text += include_line(file.existing_path(source_of(request)));
  for (const Setting* folder : request.kernel.items("includes"))
    unit.includes.push_back(std::filesystem::canonical(file.existing_path(*folder)));
  for (const Setting* flag : request.kernel.items("flags")) unit.flags.push_back(flag->text());
  return unit;
}

std::vector<UserKernel> choose(const SourceListing& listing, const KernelRequest& request, const std::string& wanted) {
  if (listing.requested) return {*listing.requested};
  const Setting* entry = request.kernel.find("entry");
  const Setting& where = entry != nullptr ? *entry : source_of(request);
  if (entry == nullptr && listing.kernels.size() == 1 && listing.templates.empty() && listing.left_out.empty())
    return listing.kernels;
  std::vector<std::string> names;
  std::vector<UserKernel> chosen;
  for (const UserKernel& kernel : listing.kernels) {
    names.push_back(kernel.name);
    if (kernel.limits.symbol == wanted || names_function(wanted, kernel.name)) chosen.push_back(kernel);
  }
  if (!chosen.empty()) return chosen;
  for (const KernelTemplate& each : listing.templates) {
    const std::string& pattern = names.emplace_back(each.pattern());
    where.expect(!names_function(wanted, pattern), "'{}' is a template; give its arguments, as in entry = \"{}\"",
                 wanted, pattern);
  }
  where.refuse("{} has no kernel '{}'{}{}", source_of(request).text(), wanted,
               listing.left_out.empty() ? suggestion(wanted, names) : "", as_lines(listing.left_out));
}

// The two compilers give a kernel with internal linkage different symbols, which demangle alike.
void take_from_binary(UserKernel& kernel, const std::string& binary, const Target& target, const Setting& where) {
  const std::string symbol = kernel.limits.symbol;
  for (const BinaryKernel& found : binaries_of(target).kernels_in(binary)) {
    if (found.symbol != symbol && demangle(found.symbol).value_or(found.symbol) != demangle(symbol)) continue;
    kernel.limits = found;
    kernel.binary = binary;
    return check_against_binary(kernel, where);
  }
  where.refuse(
      "the compiler made no kernel {} of it; if it and ingot-clang see different code, compile it yourself and give "
      "the `binary`",
      symbol);
}

}  // namespace

std::string include_line(const Path& file) {
  const std::string path = std::filesystem::canonical(file).string();
  require(path.find_first_of("\"\n\r") == std::string::npos,
          "C++ cannot include a file whose path has a quote or a line break");
  return fmt::format("#include \"{}\"\n", path);
}

std::string KernelTemplate::pattern() const {
  return name + "<" + join(arguments, ", ", [](const Argument& argument) { return argument.name; }) + ">";
}

SourceListing list_source_kernels(const Unit& unit, const Path& file, const std::string& wanted, const Target& target,
                                  Toolbox& toolbox) {
  const PreparedSource prepared = prepare_source(unit);
  // Taking a template's address makes both compilers instantiate it.
  const std::string instance =
      wanted.find('<') == std::string::npos ? "" : fmt::format("auto* ingot_instance = &{};\n", wanted);
  UserSource source;
  try {
    source = target.device->user_kernels().read_source(prepared.unit, file, instance, target, toolbox);
  } catch (const UserError& error) {
    if (!prepared.is_extension) throw;
    fail(
        "{}\nThis extension is read without its host code, and with stand-ins for PyTorch's headers. Cut or rewrite "
        "the "
        "lines above.{}",
        trimmed(error.what()), as_lines(prepared.left_out));
  }
  const Json found = parse_json(source.listing, "the output of ingot-clang");
  SourceListing listing{.left_out = prepared.left_out};
  listing.build = [build = source.build](const UserKernel& kernel) {
    return build(kernel.name, join(kernel.signature, ", ", [](const Parameter& each) { return each.spelling; }));
  };
  for (const Json& pattern : found.at("templates")) listing.templates.push_back(read_template(pattern));
  for (const Json& each : found.at("kernels")) {
    UserKernel kernel{.name = each.at("name"),
                      .limits = {.symbol = each.at("symbol"), .most_threads = each.at("most_threads")}};
    for (const Json& parameter : each.at("parameters")) kernel.signature.push_back(read_parameter(parameter));
    if (each.at("requested")) listing.requested = kernel;
    listing.kernels.push_back(std::move(kernel));
  }
  return listing;
}

std::vector<UserKernel> load_source_kernels(const KernelRequest& request) {
  const Setting& path = source_of(request);
  const std::string wanted = request.entry();
  return path.blame([&] {
    const SourceListing listing =
        list_source_kernels(unit_of(request), path.text(), wanted, request.target, request.toolbox);
    std::vector<UserKernel> kernels = choose(listing, request, wanted);
    for (UserKernel& kernel : kernels) {
      const KernelCode code = listing.build(kernel);
      kernel.source = code.source;
      if (!code.source) take_from_binary(kernel, code.binary, request.target, path);
    }
    return kernels;
  });
}

}  // namespace ingot
