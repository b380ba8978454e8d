#include "codegen/user_kernels/extensions/extension.h"

#include <algorithm>
#include <set>

#include "codegen/support/error.h"
#include "codegen/support/includes.h"
#include "codegen/support/text.h"
#include "codegen/user_kernels/extensions/host_code.h"

namespace ingot {

const EmbeddedFiles& torch_files();

namespace {

constexpr const char* kStandIns = "torch_names.cuh";
constexpr std::string_view kTorchHeaders[] = {"torch/", "ATen/", "c10/", "THC/", "pybind11/", "Python.h"};

bool is_torch_header(std::string_view name) {
  return std::ranges::any_of(kTorchHeaders, [&](std::string_view start) { return name.starts_with(start); });
}

std::string line_mark(int line, const Path& file) {
  return file.empty() ? "" : fmt::format("#line {} {}\n", line, to_string_literal(file.string()));
}

struct File {
  std::string text;
  Tokens tokens;
  std::vector<Outlined> declarations;
  std::map<const Directive*, Path> headers;  // The user's own.
  std::set<const Directive*> torch_headers;
  bool uses_torch = false;

  bool holds(const Token& token) const {
    return text.data() <= token.text.data() && token.text.data() < text.data() + text.size();
  }
};

class Extension {
 public:
  explicit Extension(const Unit& unit) : unit_(unit) { read({}, unit.text, 0); }

  bool includes_torch() const {
    return std::ranges::any_of(files_, [](const auto& file) { return !file.second.torch_headers.empty(); });
  }

  PreparedSource prepare() {
    const std::string_view stand_ins = torch_files().at(kStandIns);
    std::vector<const Outlined*> declarations;
    std::vector<const Directive*> macros;
    for (auto& [path, file] : files_) {
      if (file.uses_torch) file.declarations = outline(file.tokens.code);
      for (const Outlined& declaration : file.declarations) declarations.push_back(&declaration);
      for (const Directive& directive : file.tokens.directives) {
        if (directive.is("define")) macros.push_back(&directive);
      }
    }
    cuts_ = find_cuts(declarations, macros, tokenize(stand_ins));
    PreparedSource prepared{unit_, left_out(), true};
    prepared.unit.text = line_mark(1, kStandIns).append(stand_ins);
    write({}, prepared.unit.text);
    prepared.unit.text += line_mark(1, "the plan's entry");
    return prepared;
  }

 private:
  // Returns whether the file uses PyTorch, itself or through its headers.
  bool read(const Path& path, std::string_view text, int depth) {
    constexpr int kDeepestInclude = 200;
    require(depth <= kDeepestInclude, "{} lies more than {} includes deep", path.string(), kDeepestInclude);
    File& file = files_[path];
    file.text = replace_all(std::string(text.substr(text.starts_with("\xef\xbb\xbf") ? 3 : 0)), "\r\n", "\n") + "\n";
    file.tokens = tokenize(file.text);
    for (size_t at = 0; at < file.tokens.code.size(); ++at) file.uses_torch |= is_torch_name(file.tokens.code, at);
    for (const Directive& directive : file.tokens.directives) {
      const std::vector<std::string> names =
          directive.is("include") ? included_names(directive.text) : std::vector<std::string>{};
      if (names.empty()) continue;
      if (is_torch_header(names[0])) {
        file.torch_headers.insert(&directive);
        file.uses_torch = true;
      } else if (const std::optional<Path> header = find_include(names[0], path.parent_path(), unit_.includes)) {
        file.headers[&directive] = *header;
        file.uses_torch |=
            files_.contains(*header) ? files_.at(*header).uses_torch : read(*header, read_file(*header), depth + 1);
      }
    }
    return file.uses_torch;
  }

  std::vector<std::string> left_out() const {
    std::vector<std::string> reasons;
    for (const auto& [declaration, lacks, where] : cuts_) {
      for (const auto& [path, file] : files_) {
        if (where == nullptr || !file.holds(*where)) continue;
        reasons.push_back(fmt::format("{}:{}: {} is left out, since it uses {}", path.string(), where->line,
                                      declaration->name.empty() ? "device code" : declaration->name, lacks));
      }
    }
    return reasons;
  }

  // Its directives stay, since one that stands inside what is cut may be half of a pair.
  std::string without_cuts(const File& file) const {
    std::string text = file.text;
    for (const Cut& cut : cuts_) {
      const std::span<const Token> tokens = cut.declaration->tokens;
      if (!file.holds(tokens[0])) continue;
      const auto first = text.begin() + (tokens[0].text.data() - file.text.data());
      const auto end = text.begin() + (tokens.back().text.end() - std::string_view(file.text).begin());
      std::replace_if(first, end, [](char c) { return c != '\n'; }, ' ');
    }
    for (const Directive& directive : file.tokens.directives)
      directive.text.copy(text.data() + (directive.text.data() - file.text.data()), directive.text.size());
    return text;
  }

  // As a compiler would, this writes a header wherever it is included, and leaves the rest to its guard.
  void write(const Path& path, std::string& out) {
    constexpr size_t kLargestSource = 1 << 26;
    require(out.size() <= kLargestSource, "the source and its headers come to more than {} bytes", kLargestSource);
    if (!open_.insert(path).second) return;
    const File& file = files_.at(path);
    const auto is_once = [](const Directive& directive) {
      return directive.is("pragma") && directive.tokens.back().text == "once";
    };
    const bool has_guard = std::ranges::any_of(file.tokens.directives, is_once);
    if (has_guard)
      out += fmt::format("#ifndef INGOT_ONCE_{0}\n#define INGOT_ONCE_{0}\n",
                         std::distance(files_.begin(), files_.find(path)));
    out += line_mark(1, path);
    const std::string text = without_cuts(file);
    size_t done = 0;
    for (const Directive& directive : file.tokens.directives) {
      const auto header = file.headers.find(&directive);
      if (header == file.headers.end() && !file.torch_headers.contains(&directive) && !is_once(directive)) continue;
      const auto start = static_cast<size_t>(directive.text.data() - file.text.data());
      out.append(text, done, start - done) += '\n';
      done = start + directive.text.size();
      if (header != file.headers.end() && files_.at(header->second).uses_torch) {
        write(header->second, out);
      } else if (header != file.headers.end()) {
        out += fmt::format("#include \"{}\"\n", header->second.string());
      }
      out += line_mark(directive.line + static_cast<int>(std::ranges::count(directive.text, '\n')), path);
    }
    out.append(text, done).append(has_guard ? "#endif\n" : "");
    open_.erase(path);
  }

  const Unit& unit_;
  std::map<Path, File> files_;  // The unit's own text has the empty path.
  std::set<Path> open_;
  std::vector<Cut> cuts_;
};

}  // namespace

PreparedSource prepare_source(const Unit& unit) {
  Extension extension(unit);
  return extension.includes_torch() ? extension.prepare() : PreparedSource{unit};
}

}  // namespace ingot
