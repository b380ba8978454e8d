// Serves one bundle from many threads through ingot_loader.h, as a server would, and checks every answer's bits.
// Usage: serving_threads BUNDLE OTHER_WEIGHTS OTHER_BUNDLE. Each bundle maps f32[batch, n] to one f32 output.
#include <atomic>
#include <cmath>
#include <cstdio>
#include <fstream>
#include <functional>
#include <iterator>
#include <map>
#include <mutex>
#include <thread>

#include "ingot_loader.h"

namespace {

using ingot_loader::Model;
using Answer = std::string;

constexpr int kThreads = 8;
constexpr int kBatches[] = {1, 3, 2, 9};

void expect(bool condition, const char* what) {
  if (condition) return;
  std::fprintf(stderr, "failed: %s\n", what);
  std::_Exit(1);
}

// The calling thread's own default stream, on a GPU.
void* own_stream() { return reinterpret_cast<void*>(2); }

// Counts the workspaces that runners hold.
class CountingAllocator {
 public:
  explicit CountingAllocator(const Model& model) : model_(model) {}

  const IngotAllocator table = {
      [](void* self, size_t size) { return static_cast<CountingAllocator*>(self)->allocate(size); },
      [](void* self, void* memory) { static_cast<CountingAllocator*>(self)->release(memory); }, this};
  std::map<void*, std::shared_ptr<void>> held;
  int allocations = 0;

 private:
  void* allocate(size_t size) {
    const std::shared_ptr<void> memory = model_.allocate(size);
    const std::scoped_lock lock(mutex_);
    ++allocations;
    return (held[memory.get()] = memory).get();
  }
  void release(void* memory) {
    const std::scoped_lock lock(mutex_);
    expect(held.erase(memory) == 1, "only what was allocated is released");
  }

  const Model& model_;
  std::mutex mutex_;
};

class Client {
 public:
  explicit Client(const Model& model, const IngotAllocator* allocator = nullptr)
      : model_(model), input_(model.allocate(kRoom)), output_(model.allocate(kRoom)), runner_(model, allocator) {}

  Answer ask(int64_t batch) {
    const IngotTensorInfo info = model_.library().inputs().at(0);
    int64_t shape[] = {batch, info.shape[1]};
    std::vector<float> values(static_cast<size_t>(batch * shape[1]));
    for (size_t i = 0; i < values.size(); ++i) values[i] = std::sin(static_cast<float>(i + batch));
    model_.copy_to_device(input_.get(), values.data(), values.size() * sizeof(float));
    const std::vector<DLTensor> inputs = {{input_.get(), model_.device(), 2, info.dtype, shape, nullptr, 0}};
    std::vector<int64_t> result = model_.library().output_shapes(inputs).at(0);
    runner_.run(inputs, {{output_.get(), model_.device(), 2, info.dtype, result.data(), nullptr, 0}}, own_stream());
    runner_.synchronize(own_stream());
    Answer answer(static_cast<size_t>(result[0] * result[1]) * sizeof(float), '\0');
    model_.copy_to_host(answer.data(), output_.get(), answer.size());
    return answer;
  }

  std::vector<Answer> ask_all() {
    std::vector<Answer> answers;
    for (const int batch : kBatches) answers.push_back(ask(batch));
    return answers;
  }

 private:
  static constexpr size_t kRoom = 1 << 16;

  const Model& model_;
  std::shared_ptr<void> input_;
  std::shared_ptr<void> output_;
  ingot_loader::Runner runner_;
};

void on_threads(const std::function<void(int)>& work) {
  std::vector<std::thread> threads;
  for (int i = 0; i < kThreads; ++i) threads.emplace_back(work, i);
  for (std::thread& thread : threads) thread.join();
}

void threads_match_one(const Model& model, const Model& other) {
  const std::vector<Answer> expected = Client(model).ask_all();
  const std::vector<Answer> expected_of_other = Client(other).ask_all();
  CountingAllocator allocator(model);
  on_threads([&](int) {
    Client client(model, &allocator.table);
    Client client_of_other(other);
    for (int round = 0; round < 3; ++round) {
      expect(client.ask_all() == expected, "many threads give the same bits as one");
      expect(client_of_other.ask_all() == expected_of_other, "a second model is not disturbed");
    }
  });
  expect(allocator.allocations >= kThreads && allocator.held.empty(), "workspaces come from the caller, and go back");
}

void expect_refused(const Model& model, const std::string& bytes) {
  try {
    model.swap_weights(IngotWeights{nullptr, bytes.data(), bytes.size()});
    expect(false, "bad weights are refused");
  } catch (const ingot_loader::Error& error) {
    expect(error.status == INGOT_BAD_WEIGHTS, "bad weights are named as such");
  }
}

std::string read(const std::filesystem::path& path) {
  std::ifstream file(path, std::ios::binary);
  return {std::istreambuf_iterator<char>(file), {}};
}

// Swap 0 leaves weights A, swap 1 weights B, and so on. An answer must come from a swap that overlapped its request.
void swaps_are_whole(const Model& model, const std::string& b, const std::string& foreign) {
  const IngotWeights b_in_memory{nullptr, b.data(), b.size()};
  const Model with_b(model.library(), 0, b_in_memory);
  const std::vector<Answer> expected[] = {Client(model).ask_all(), Client(with_b).ask_all()};
  expect(expected[0] != expected[1], "the two sets of weights give different answers");
  constexpr int kSwaps = 6;
  std::atomic<int> begun = 0, completed = 0, answers = 0;
  const auto let_requests_pass = [&] {
    for (const int enough = answers + 3 * kThreads; answers < enough;)
      std::this_thread::sleep_for(std::chrono::microseconds(200));
  };
  std::thread swapper([&] {
    std::string damaged = b;
    damaged.back() ^= 1;
    for (int swap = 1; swap <= kSwaps; ++swap) {
      for (const std::string& bad : {damaged, b.substr(0, b.size() - 4), foreign}) expect_refused(model, bad);
      let_requests_pass();
      begun = swap;
      swap % 2 == 1 ? model.swap_weights(b_in_memory) : model.swap_weights(model.library().weights_path());
      completed = swap;
    }
    let_requests_pass();
    completed = -1;
  });
  on_threads([&](int thread) {
    Client client(model);
    for (size_t i = thread; true; ++i, ++answers) {
      const int earliest = completed;
      if (earliest < 0) return;
      const size_t which = i % std::size(kBatches);
      const Answer answer = client.ask(kBatches[which]);
      const bool may_be_newer = begun > earliest;
      expect(answer == expected[earliest % 2][which] || (may_be_newer && answer == expected[(earliest + 1) % 2][which]),
             "an answer comes wholly from the weights of its time");
    }
  });
  swapper.join();
}

}  // namespace

int main(int argc, char** argv) {
  expect(argc == 4, "three arguments");
  const Model model(argv[1]);
  const Model other(argv[3]);
  threads_match_one(model, other);
  swaps_are_whole(model, read(argv[2]), read(other.library().weights_path()));
  std::puts("passed");
}
