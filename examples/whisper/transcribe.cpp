// Speech to tokens. `encode` leaves what it heard in the runner's state, where each `decode` finds it.
//
//   transcribe BUNDLE SAMPLES END_TOKEN PROMPT_TOKEN...
//
// SAMPLES holds up to 30 seconds of raw float32 at 16 kHz.
#include <filesystem>
#include <fstream>
#include <iostream>

#include "ingot_loader.h"

namespace {

constexpr int64_t kMostTokens = 448;

// A tensor on the model's device.
struct DeviceTensor {
  DeviceTensor(const ingot_loader::Model& model, const IngotTensorInfo& info, std::vector<int64_t> sizes)
      : shape(std::move(sizes)), bytes(info.dtype.bits / 8) {
    for (const int64_t size : shape) bytes *= size;
    memory = model.allocate(bytes);
    tensor = {memory.get(), model.device(), info.ndim, info.dtype, shape.data(), nullptr, 0};
  }

  std::vector<int64_t> shape;
  size_t bytes;
  std::shared_ptr<void> memory;
  DLTensor tensor = {nullptr, {kDLCPU, 0}, 0, {}, nullptr, nullptr, 0};
};

class Whisper {
 public:
  explicit Whisper(const char* bundle)
      : model_(bundle),
        runner_(model_),
        encode_(model_.library().find_entry("encode")),
        decode_(model_.library().find_entry("decode")) {
    for (const auto& infos : {model_.library().inputs(decode_), model_.library().outputs(decode_)}) {
      for (const IngotTensorInfo& info : infos)
        step_.emplace_back(model_, info, std::vector(info.shape, info.shape + info.ndim));
    }
  }

  void hear(const std::vector<float>& samples) {
    const DeviceTensor input(model_, model_.library().inputs(encode_)[0], {static_cast<int64_t>(samples.size())});
    const DeviceTensor loudest(model_, model_.library().outputs(encode_)[0], {});
    model_.copy_to_device(input.memory.get(), samples.data(), input.bytes);
    runner_.run(encode_, {input.tensor}, {loudest.tensor});
    runner_.synchronize();
  }

  int64_t next(int64_t token, int64_t position, bool is_opening) {
    const int64_t inputs[] = {token, position, is_opening ? 1 : 0};
    for (size_t i = 0; i < 3; ++i) model_.copy_to_device(step_[i].memory.get(), &inputs[i], sizeof(int64_t));
    runner_.run(decode_, {step_[0].tensor, step_[1].tensor, step_[2].tensor}, {step_[3].tensor, step_[4].tensor});
    runner_.synchronize();
    model_.copy_to_host(&token, step_[3].memory.get(), sizeof(token));
    return token;
  }

 private:
  ingot_loader::Model model_;
  ingot_loader::Runner runner_;
  size_t encode_;
  size_t decode_;
  std::vector<DeviceTensor> step_;  // decode's inputs, and then its outputs.
};

std::vector<float> read_samples(const char* path) {
  std::vector<float> samples(std::filesystem::file_size(path) / sizeof(float));
  std::ifstream file(path, std::ios::binary);
  file.exceptions(std::ios::failbit);
  file.read(reinterpret_cast<char*>(samples.data()), static_cast<std::streamsize>(samples.size() * sizeof(float)));
  return samples;
}

}  // namespace

int main(int argc, char** argv) {
  if (argc < 5) {
    std::cerr << "usage: transcribe BUNDLE SAMPLES END_TOKEN PROMPT_TOKEN...\n";
    return 2;
  }
  try {
    Whisper whisper(argv[1]);
    whisper.hear(read_samples(argv[2]));
    const int64_t end = std::stoll(argv[3]);
    const int64_t prompt = argc - 4;
    int64_t token = 0;
    for (int64_t position = 0; position + 1 < kMostTokens; ++position) {
      token =
          whisper.next(position < prompt ? std::stoll(argv[4 + position]) : token, position, position + 1 == prompt);
      if (position + 1 < prompt) continue;
      if (token == end) break;
      std::cout << token << ' ' << std::flush;
    }
    std::cout << '\n';
  } catch (const std::exception& error) {
    std::cerr << "transcribe: " << error.what() << '\n';
    return 1;
  }
}
