#include "codegen/user_kernels/loaders/instances.h"

#include <algorithm>
#include <cctype>

#include "codegen/support/text.h"

namespace ingot {
namespace {

bool mentions(std::string name, std::initializer_list<std::string_view> words) {
  std::ranges::transform(name, name.begin(), [](unsigned char c) { return std::tolower(c); });
  return std::ranges::any_of(words, [&](std::string_view word) { return name.find(word) != std::string::npos; });
}

// Only the name hints at what an argument is for.
std::vector<std::string> guesses_for(const KernelTemplate::Argument& argument) {
  if (argument.kind == "enum") return {argument.example};
  if (argument.kind == "bool") return {"false", "true"};
  if (argument.kind == "integer" && mentions(argument.name, {"threads", "block"})) return {"256", "32", "16"};
  if (argument.kind == "integer") return {"4", "32", "128"};
  if (argument.kind != "type") return {argument.name};
  if (mentions(argument.name, {"index", "idx", "offset", "size", "label"})) return {"int"};
  return {"float", "__half", "int"};
}

}  // namespace

std::vector<std::string> guess_instances(const KernelTemplate& kernel) {
  constexpr size_t kRounds = 3;
  std::vector<KernelTemplate::Argument> needed = kernel.arguments;
  while (!needed.empty() && needed.back().is_optional) needed.pop_back();
  std::vector<std::string> instances;
  for (size_t round = 0; round < kRounds * kRounds; ++round) {
    const auto guess = [&](const KernelTemplate::Argument& argument) {
      const std::vector<std::string> guesses = guesses_for(argument);
      return guesses[std::min(argument.kind == "type" ? round / kRounds : round % kRounds, guesses.size() - 1)];
    };
    const std::string instance = kernel.name + "<" + join(needed, ", ", guess) + ">";
    if (std::ranges::count(instances, instance) == 0) instances.push_back(instance);
  }
  return instances;
}

}  // namespace ingot
