#include "codegen/user_kernels/plan_file/plan_file.h"

#include <algorithm>
#include <set>

#include "codegen/support/text.h"
#include "codegen/user_kernels/plan_file/signature.h"

namespace ingot {
namespace {

struct SectionInfo {
  Section section;
  const char* name;
  const char* keys;
};

constexpr SectionInfo kSections[] = {
    {Section::kInputs, "inputs", "type align optional"},   {Section::kInout, "inout", "type align"},
    {Section::kScalars, "scalars", "type default equals"}, {Section::kOutputs, "outputs", "type align count"},
    {Section::kWeights, "weights", "type file tensor"},    {Section::kState, "state", "type"},
    {Section::kTemporaries, "temporaries", "type"},
};

// The first key of each says what kind of kernel or step it is.
constexpr const char* kKernelKeys[] = {"source entry includes defines flags waits", "binary entry signature waits",
                                       "triton entry constants options waits", "triton_cache waits"};
constexpr const char* kStepKeys[] = {"kernel grid block cluster shared cooperative args when", "memset value when",
                                     "copy to when"};

template <size_t N>
void check_keys_by_kind(const Setting& table, const char* const (&kinds)[N]) {
  table.allow_keys(join(kinds, " "));
  std::vector<std::string> names;
  for (const char* keys : kinds) {
    names.push_back(split(keys, ' ')[0]);
    if (table.find(names.back()) != nullptr) return table.allow_keys(keys);
  }
  table.refuse("'{}' needs one of the keys {}", table.key, join(names));
}

std::vector<std::string> keys_of(const std::vector<Setting>& entries) {
  std::vector<std::string> keys;
  keys.reserve(entries.size());
  for (const Setting& entry : entries) keys.push_back(entry.key);
  return keys;
}

void check_element_type(const std::string& type, const Setting& where, const Setting& root) {
  std::vector<std::string> known = keys_of(root.entries("types"));
  if (element_type_named(type) || std::ranges::count(known, type) > 0) return;
  std::ranges::copy(split("f32 f16 bf16 f64 i8 i16 i32 i64 u8 bool", ' '), std::back_inserter(known));
  where.refuse("'{}' is not an element type{}", excerpt(to_comment(type)), suggestion(type, known));
}

Declaration read_declaration(const SectionInfo& about, const Setting& entry, const Setting& root) {
  constexpr size_t kMostAxes = 16;
  Declaration declared{about.section, entry};
  if (entry.is_table()) entry.allow_keys(about.keys);
  const bool needs_no_type = entry.find("equals") != nullptr || entry.find("file") != nullptr;
  if (needs_no_type && entry.find("type") == nullptr) return declared;
  const std::string text = trimmed((entry.is_table() ? entry.at("type") : entry).text());
  const size_t bracket = text.find('[');
  declared.type = trimmed(text.substr(0, bracket));
  if (bracket != std::string::npos) {
    entry.expect(text.ends_with(']'), "the shape of '{}' must end with ]", entry.key);
    std::vector<std::string> shape = split_list(text.substr(bracket + 1, text.size() - bracket - 2));
    entry.expect(shape.size() <= kMostAxes, "a tensor may have at most {} axes", kMostAxes);
    declared.folds = !shape.empty() && shape[0].starts_with('*');
    if (declared.folds) shape[0] = trimmed(shape[0].substr(1));
    declared.shape = shape;
  }
  entry.expect(declared.shape || !declared.is_tensor(),
               "'{}' needs a shape, as in \"{}[n]\"; single numbers go under [scalars]", entry.key, excerpt(text));
  entry.expect(declared.is_tensor() || !declared.shape || declared.type.empty(), "the scalar '{}' cannot have a shape",
               entry.key);
  if (declared.is_tensor() || !declared.shape) check_element_type(declared.type, entry, root);
  return declared;
}

void check_names(const PlanFile& plan) {
  std::set<std::string> taken;
  const auto add = [&](const Setting& entry) {
    entry.expect(is_identifier(entry.key), "'{}' cannot be a name; use letters, digits and underscores",
                 excerpt(to_comment(entry.key)));
    entry.expect(taken.insert(entry.key).second, "'{}' is declared twice", entry.key);
  };
  for (const Declaration& declared : plan.declarations) add(declared.setting);
  for (const char* table : {"types", "let"}) std::ranges::for_each(plan.root.entries(table), add);
}

void read_operator_name(PlanFile& plan) {
  const Setting* named = plan.root.find("implements");
  if (named == nullptr) return;
  const std::vector<std::string> parts =
      split(replace_all(replace_all(trimmed(named->text()), "torch.ops.", ""), "::", "."), '.');
  named->expect((parts.size() == 2 || parts.size() == 3) && std::ranges::all_of(parts, is_identifier),
                "'implements' must name an operator, as in \"aten::rms_norm\"");
  plan.implements = parts[0] + "::" + parts[1];
  plan.overload = parts.size() == 3 ? parts[2] : "";
}

void check_version(const Setting& root) {
  const Setting* version = root.find("format_version");
  if (version == nullptr) return;
  version->expect(version->expression() == std::to_string(kPlanFormatVersion),
                  "the plan has format version {}, and this Ingot reads version {}",
                  excerpt(to_comment(version->value)), kPlanFormatVersion);
}

}  // namespace

bool is_identifier(std::string_view text) {
  const auto is_letter = [](char c) { return c == '_' || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z'); };
  return !text.empty() && is_letter(text[0]) &&
         std::ranges::all_of(text, [&](char c) { return is_letter(c) || (c >= '0' && c <= '9'); });
}

std::vector<std::string> split_list(std::string_view text, bool angles) {
  std::vector<std::string> parts;
  size_t start = 0;
  int depth = 0;
  for (size_t i = 0; i < text.size(); ++i) {
    const char c = text[i];
    if (c == '(' || c == '[' || c == '{' || (angles && c == '<')) ++depth;
    if (c == ')' || c == ']' || c == '}' || (angles && c == '>')) --depth;
    if (c != ',' || depth != 0) continue;
    parts.push_back(trimmed(text.substr(start, i - start)));
    start = i + 1;
  }
  if (std::string last = trimmed(text.substr(start)); !last.empty()) parts.push_back(std::move(last));
  return parts;
}

std::vector<const Declaration*> PlanFile::in(Section section) const {
  std::vector<const Declaration*> found;
  for (const Declaration& declared : declarations) {
    if (declared.section == section) found.push_back(&declared);
  }
  return found;
}

const Declaration* PlanFile::find(std::string_view name) const {
  const auto found = std::ranges::find(declarations, name, &Declaration::name);
  return found != declarations.end() ? &*found : nullptr;
}

bool PlanFile::is_count(const Declaration& output) const {
  return std::ranges::any_of(declarations, [&](const Declaration& other) {
    const Setting* count = other.setting.find("count");
    return count != nullptr && count->text() == output.name();
  });
}

const Setting& PlanFile::kernel_of(const Setting& launch) const {
  const Setting& name = launch.at("kernel");
  const std::vector<Setting>& kernels = root.entries("kernels");
  const auto found = std::ranges::find(kernels, name.text(), &Setting::key);
  if (found == kernels.end())
    name.refuse("there is no [kernels.{}]{}", excerpt(to_comment(name.text())),
                suggestion(name.text(), keys_of(kernels)));
  return *found;
}

Path PlanFile::existing_path(const Setting& setting) const {
  const Path path = folder / setting.text();
  std::error_code ignored;
  setting.expect(std::filesystem::exists(path, ignored), "{} does not exist", path.string());
  return path;
}

PlanFile parse_plan(std::string_view bytes, const Path& path) {
  PlanFile plan{path.parent_path(), parse_settings(bytes, path.string())};
  const Setting& root = plan.root;
  check_version(root);
  root.allow_keys(
      "format_version implements when ignore types sizes let inputs inout scalars outputs weights state temporaries "
      "kernels launch");
  read_operator_name(plan);
  for (const Setting& choices : root.entries("types")) {
    for (const Setting* type : choices.items()) check_element_type(type->text(), *type, {});
    choices.expect(!choices.items().empty(), "'{}' needs at least one type", choices.key);
  }
  for (const Setting& size : root.entries("sizes")) size.allow_keys("min max example");
  for (const SectionInfo& about : kSections) {
    for (const Setting& entry : root.entries(about.name))
      plan.declarations.push_back(read_declaration(about, entry, root));
  }
  check_names(plan);
  for (const Setting& kernel : root.entries("kernels")) check_keys_by_kind(kernel, kKernelKeys);
  root.expect(!root.items("launch").empty(), "the plan has no [[launch]]");
  for (const Setting* step : root.items("launch")) {
    check_keys_by_kind(*step, kStepKeys);
    if (step->find("kernel") != nullptr) plan.kernel_of(*step);
  }
  return plan;
}

PlanFile read_plan(const Path& path) { return parse_plan(Bytes::map(path).view(), path); }

}  // namespace ingot
