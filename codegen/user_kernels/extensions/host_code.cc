#include "codegen/user_kernels/extensions/host_code.h"

#include <algorithm>
#include <map>
#include <set>

namespace ingot {
namespace {

using Kind = Outlined::Kind;
using Words = std::set<std::string_view>;
using Span = std::span<const Token>;

constexpr std::string_view kNamespaces[] = {"torch", "at", "c10", "py", "pybind11", "caffe2"};
constexpr std::string_view kPrefixes[] = {"TORCH_", "AT_", "C10_", "PYBIND11_", "THC", "cublas", "cudnn", "cusparse"};

std::string_view text(Span tokens, size_t at) { return at < tokens.size() ? tokens[at].text : ""; }

bool has(Span tokens, std::string_view word) { return std::ranges::count(tokens, word, &Token::text) > 0; }

bool is_alias(const Outlined& declaration) {
  const std::string_view first = text(declaration.tokens, 0);
  return first == "using" || first == "typedef" || first == "namespace";
}

class Cutter {
 public:
  Cutter(const std::vector<const Directive*>& macros, const Tokens& stand_ins) {
    for (const Token& token : stand_ins.code) provided_.insert(token.text);
    for (const Directive& directive : stand_ins.directives) provided_.insert(text(directive.tokens, 1));
    for (const Directive* macro : macros) {
      if (macro->tokens.size() >= 2) macros_[macro->tokens[1].text].push_back(Span(macro->tokens).subspan(2));
    }
    for (size_t known = 0; known != device_marks_.size();) {
      known = device_marks_.size();
      for (const auto& [name, bodies] : macros_) {
        if (std::ranges::any_of(bodies, [&](Span body) { return is_device(body); })) device_marks_.insert(name);
      }
    }
  }

  std::vector<Cut> run(std::vector<const Outlined*> kept) {
    for (const Outlined* declaration : kept) {
      ++declared_[declaration->name];
      if (!is_alias(*declaration)) defined_.insert(declaration->name);
    }
    for (size_t before = 0; before != kept.size();) {
      before = kept.size();
      find_lacking_macros();
      std::erase_if(kept, [&](const Outlined* declaration) { return cut(*declaration); });
    }
    for (const Outlined* declaration : kept) cut_methods(*declaration);
    return std::move(cuts_);
  }

 private:
  // Other libraries' marks are macros that are not at hand, such as CUTLASS_DEVICE.
  bool is_device(Span tokens) const {
    return std::ranges::any_of(tokens, [&](const Token& token) {
      return device_marks_.contains(token.text) || (token.text.ends_with("_DEVICE") && !macros_.contains(token.text));
    });
  }

  bool is_device(const Outlined& declaration) const {
    return is_device(declaration.head.empty() ? declaration.tokens : declaration.head) ||
           std::ranges::any_of(declaration.members, [&](const Outlined& member) { return is_device(member); });
  }

  bool is_available(std::string_view name) const {
    return provided_.contains(name) || macros_.contains(name) || (defined_.contains(name) && declared_.at(name) > 0);
  }

  // A host function's name may well be a variable's, or a built-in's, in device code, which cannot call it anyway.
  bool uses_what_is_gone(Span tokens, size_t at) const {
    const auto gone = gone_.find(tokens[at].text);
    if (gone == gone_.end() || text(tokens, at - 1) == ".") return false;
    const bool is_called = text(tokens, at + 1) == "(" || text(tokens, at + 1) == "<" || text(tokens, at - 1) == "&";
    const Outlined& lost = *gone->second;
    const bool is_type = lost.kind == Kind::kClass || is_alias(lost);
    return (lost.kind != Kind::kFunction || is_called) && (is_type || is_device(lost) || !is_device(tokens));
  }

  // The missing name that the token starts, or nothing.
  std::string lack_at(Span tokens, size_t at) const {
    const std::string_view word = tokens[at].text;
    if (const auto macro = lacking_macros_.find(word); macro != lacking_macros_.end()) return macro->second;
    if (word == "<<<") return "<<<>>>";
    if (uses_what_is_gone(tokens, at)) return std::string(word);
    if (!is_torch_name(tokens, at)) return "";
    std::string name(word);
    for (; text(tokens, at + 1) == "::" && is_word(text(tokens, at + 2)); at += 2)
      name.append("::").append(text(tokens, at + 2));
    return is_available(tokens[at].text) ? "" : name;
  }

  // What lies under an #if of its own may never be compiled, so there the compiler has the last word.
  Cut first_lack(Span tokens, bool skips_conditions = false) const {
    for (size_t at = 0; at < tokens.size(); ++at) {
      if (skips_conditions && tokens[at].conditions > tokens[0].conditions) continue;
      if (std::string name = lack_at(tokens, at); !name.empty()) return {nullptr, std::move(name), &tokens[at]};
    }
    return {};
  }

  void find_lacking_macros() {
    for (size_t known = SIZE_MAX; known != lacking_macros_.size();) {
      known = lacking_macros_.size();
      for (const auto& [name, bodies] : macros_) {
        if (std::ranges::all_of(bodies, [&](Span body) { return first_lack(body).where != nullptr; }))
          lacking_macros_.emplace(name, first_lack(bodies[0]).lacks);
      }
    }
  }

  // A class can do without its host methods, but not without a base or a field.
  Cut essential_lack(const Outlined& declaration) const {
    if (declaration.kind != Kind::kClass) return first_lack(declaration.tokens, is_device(declaration));
    Cut lack = first_lack(declaration.head);
    for (const Outlined& member : declaration.members) {
      if (lack.where == nullptr && member.kind != Kind::kFunction) lack = essential_lack(member);
    }
    return lack;
  }

  bool cut(const Outlined& declaration) {
    const bool is_for_device = is_device(declaration);
    const bool is_host_function = declaration.kind == Kind::kFunction && !is_for_device &&
                                  !has(declaration.head, "constexpr") && !is_constant(declaration);
    Cut lack = is_host_function ? Cut{} : essential_lack(declaration);
    if (!is_host_function && lack.where == nullptr) return false;
    lack.declaration = &declaration;
    cuts_.push_back(is_for_device ? lack : Cut{&declaration});
    if (--declared_[declaration.name] == 0 && !declaration.name.empty()) gone_.emplace(declaration.name, &declaration);
    return true;
  }

  // As in `const int kTile(16);`.
  static bool is_constant(const Outlined& declaration) {
    return declaration.head.size() == declaration.tokens.size() &&
           (text(declaration.tokens, 0) == "const" || text(declaration.tokens, 1) == "const");
  }

  void cut_methods(const Outlined& owner) {
    std::vector<const Outlined*> kept;
    for (const Outlined& member : owner.members) {
      if (member.kind == Kind::kClass) cut_methods(member);
      if (member.kind == Kind::kFunction) kept.push_back(&member);
    }
    Words methods_gone;
    const auto is_gone = [&](const Token& token) { return methods_gone.contains(token.text); };
    for (size_t before = 0; before != kept.size();) {
      before = kept.size();
      std::erase_if(kept, [&](const Outlined* method) {
        Cut lack = first_lack(method->tokens, is_device(*method));
        if (lack.where == nullptr && (is_device(*method) || std::ranges::none_of(method->tokens, is_gone)))
          return false;
        lack.declaration = method;
        cuts_.push_back(is_device(*method) ? lack : Cut{method});
        if (method->name != owner.name) methods_gone.insert(method->name);
        return true;
      });
    }
  }

  Words provided_;
  Words device_marks_ = {"__global__", "__device__", "__constant__", "__shared__"};
  std::map<std::string_view, std::vector<Span>> macros_;
  std::map<std::string_view, std::string> lacking_macros_;
  std::map<std::string_view, int> declared_;  // How many declarations of each name are left.
  Words defined_;                             // An alias does not supply the name that it stands for.
  std::map<std::string_view, const Outlined*> gone_;
  std::vector<Cut> cuts_;
};

}  // namespace

bool is_torch_name(Span tokens, size_t at) {
  const std::string_view word = text(tokens, at);
  if (std::ranges::count(kNamespaces, word) > 0)
    return text(tokens, at + 1) == "::" || text(tokens, at - 1) == "namespace";
  return std::ranges::any_of(kPrefixes, [&](std::string_view prefix) { return word.starts_with(prefix); });
}

std::vector<Cut> find_cuts(const std::vector<const Outlined*>& declarations,
                           const std::vector<const Directive*>& macros, const Tokens& stand_ins) {
  return Cutter(macros, stand_ins).run(declarations);
}

}  // namespace ingot
