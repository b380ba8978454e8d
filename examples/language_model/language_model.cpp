// Continues every line of token ids on standard input, all in one continuous batch, and prints the new ids in order.
//
//   language_model BUNDLE MAX_NEW_TOKENS [TEMPERATURE]
#include <iostream>
#include <map>
#include <sstream>

#include "ingot_loader.h"

namespace {

std::vector<int32_t> parse_tokens(const std::string& line) {
  std::istringstream words(line);
  std::vector<int32_t> tokens;
  for (int32_t token = 0; !(words >> std::ws).eof(); tokens.push_back(token)) {
    if (!(words >> token)) throw std::invalid_argument("not a list of token ids: " + line);
  }
  return tokens;
}

void generate(const char* bundle, int max_new_tokens, float temperature) {
  const ingot_loader::Model model(bundle);
  ingot_loader::Generator generator(model);

  std::vector<uint64_t> requests;
  for (std::string line; std::getline(std::cin, line);) {
    const std::vector<int32_t> prompt = parse_tokens(line);
    IngotRequest request = ingot_request(prompt.data(), prompt.size());
    request.max_new_tokens = max_new_tokens;
    request.temperature = temperature;
    requests.push_back(generator.add(request));
  }

  // A server would add and cancel requests between steps, and send each token on as it comes.
  std::map<uint64_t, std::string> answers;
  while (generator.is_busy()) {
    for (const IngotToken& token : generator.step()) {
      if (token.finish == INGOT_FINISH_ERROR) throw std::runtime_error("the model's logits are not finite");
      std::string& answer = answers[token.request];
      if (token.token >= 0) answer += (answer.empty() ? "" : " ") + std::to_string(token.token);
    }
  }
  for (const uint64_t request : requests) std::cout << answers[request] << '\n';
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 3 && argc != 4) {
    std::cerr << "usage: language_model BUNDLE MAX_NEW_TOKENS [TEMPERATURE] < PROMPTS\n";
    return 2;
  }
  try {
    generate(argv[1], std::stoi(argv[2]), argc == 4 ? std::stof(argv[3]) : 0);
  } catch (const std::exception& error) {
    std::cerr << "language_model: " << error.what() << '\n';
    return 1;
  }
}
