#include "codegen/driver/generate.h"

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <fstream>

#include "codegen/driver/manifest.h"
#include "codegen/driver/request_line.h"
#include "codegen/support/error.h"
#include "ingot_loader.h"

namespace ingot {
namespace {

// It may be a pipe.
std::vector<std::string> request_lines(const std::string& path) {
  std::ifstream file(path);
  std::vector<std::string> lines;
  for (std::string line; std::getline(file, line);) {
    for (const std::string& part : split(replace_all(line, "\xEF\xBB\xBF", ""), '\r')) {
      if (part.find_first_not_of(" \t") != std::string::npos) lines.push_back(part);
    }
  }
  require(file.eof() && !file.bad(), "cannot read {}: {}", path, std::strerror(errno));
  return lines;
}

void add_token(Json& answer, const IngotToken& token) {
  if (token.finish == INGOT_FINISH_ERROR) {
    answer = {{"error", fmt::format("no token could be chosen after {} new ones: the logits held a NaN or an infinity, "
                                    "or all were ruled out",
                                    answer.at("tokens").size())}};
    return;
  }
  if (token.finish != INGOT_FINISH_NONE) answer["finish"] = token.finish == INGOT_FINISH_STOP ? "stop" : "length";
  if (token.token < 0) return;
  answer["tokens"].push_back(token.token);
  if (!answer.contains("logprobs")) return;
  answer["logprobs"].push_back(token.logprob);
  Json likeliest = Json::array();
  for (int i = 0; i < token.top_count; ++i) likeliest.push_back({token.top_tokens[i], token.top_logprobs[i]});
  if (token.top_count > 0) answer["top_logprobs"].push_back(likeliest);
}

}  // namespace

IngotGeneratorStats generate(const GenerateOptions& options, const std::function<void(const Json&)>& on_answer) {
  require(read_manifest(options.bundle).contains("generation"),
          "{} was not compiled from a language model's folder; use `ingot run`", options.bundle);
  const std::vector<std::string> lines = request_lines(options.requests);
  IngotGeneratorOptions limits = options.generator;
  // A few requests should not take a whole GPU's memory.
  constexpr size_t kUsuallyRunning = 1024;
  if (limits.most_running == 0)
    limits.most_running = static_cast<int32_t>(std::clamp<size_t>(lines.size(), 1, kUsuallyRunning));
  ingot_loader::Generator generator(ingot_loader::Model(options.bundle, options.device), limits);

  std::vector<Json> answers;
  std::map<uint64_t, size_t> places;
  for (const std::string& text : lines) {
    Json& answer = answers.emplace_back(Json{{"tokens", Json::array()}});
    try {
      const RequestLine line(text, generator.info().vocabulary_size);
      places[generator.add(line.request())] = answers.size() - 1;
      if (line.request().logprobs >= 0) answer["logprobs"] = Json::array();
    } catch (const std::runtime_error& error) {
      answer = {{"error", error.what()}};
    }
  }
  for (size_t next = 0; next < answers.size();) {
    if (answers[next].contains("finish") || answers[next].contains("error")) {
      on_answer(std::exchange(answers[next++], {}));
    } else {
      for (const IngotToken& token : generator.step()) add_token(answers[places.at(token.request)], token);
    }
  }
  return generator.stats();
}

}  // namespace ingot
