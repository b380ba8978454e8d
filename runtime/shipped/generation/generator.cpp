#include "generator.h"

#include "api_boundary.h"

namespace ingot_runtime {
namespace {

// A slot is an int.
constexpr int64_t kMostPages = INT32_MAX / step::kPageTokens;

int64_t whole_pages(int64_t tokens) { return (tokens - 1) / step::kPageTokens + 1; }

int option_or(int given, int fallback, int most, const char* name) {
  if (given < 0 || given > most) reject(name, " must be from 1 to ", most);
  return given == 0 ? fallback : given;
}

// All but the count of pages, which depends on what the workspace leaves.
SchedulerLimits limits_of(const IngotGeneratorOptions& options, const IngotGenerationInfo& model) {
  if (options.cache_tokens < 0 || whole_pages(options.cache_tokens) > kMostPages)
    reject("cache_tokens must be from 1 to ", kMostPages * step::kPageTokens);
  if (!(options.memory_share >= 0) || options.memory_share > 1) reject("memory_share must be from 0 to 1");
  const int running = option_or(options.most_running, 1024, step::kMostRows, "most_running");
  const int64_t usable = std::min<int64_t>(option_or(options.step_tokens, 8192, step::kMostTokens, "step_tokens"),
                                           int64_t{running} * model.context_length);
  const auto tokens = static_cast<int>(usable);
  return {0, tokens, std::min(running, tokens), options.no_prefix_cache == 0};
}

SchedulerLimits with_pool(SchedulerLimits& limits, const IngotGeneratorOptions& options,
                          const IngotGenerationInfo& model, StepRunner& device) {
  const auto free_bytes = static_cast<double>(device.free_bytes());
  const double share = options.memory_share > 0 ? options.memory_share : 0.9;
  const auto fitting = static_cast<int64_t>(share * free_bytes) / model.page_bytes;
  const int64_t useful = limits.most_running * whole_pages(model.context_length);
  limits.pages = static_cast<int>(options.cache_tokens > 0 ? whole_pages(options.cache_tokens)
                                                           : std::min({fitting, useful, kMostPages}));
  if (limits.pages == 0) fail(INGOT_OUT_OF_MEMORY, "the weights and the workspace leave no memory for the cache");
  try {
    device.allocate_pool(limits.pages);
  } catch (const Failure& failure) {
    if (failure.status != INGOT_OUT_OF_MEMORY) throw;
    fail(failure.status, "there is no memory for a cache of ", limits.pages * step::kPageTokens, " tokens; about ",
         fitting * step::kPageTokens, " would fit");
  }
  return limits;
}

Generator& generator_of(IngotGenerator* handle) {
  return required(reinterpret_cast<Generator*>(handle), "the generator");
}

}  // namespace

Generator::Generator(const std::shared_ptr<Model>& model, const IngotGeneratorOptions& options)
    : model_(*model->program().generation),
      limits_(limits_of(options, model_.info)),
      device_(model, StepLayout::covering(limits_.step_tokens, limits_.most_running), options.stream),
      scheduler_(with_pool(limits_, options, model_.info, device_)) {}

uint64_t Generator::add(const IngotRequest& given) {
  Request request = check_request(given, model_.info, int64_t{limits_.pages} * step::kPageTokens);
  if (given.has_seed == 0) request.seed = next_seed_++;
  return scheduler_.add(std::move(request));
}

void Generator::enqueue_next() {
  Step next = scheduler_.plan();
  if (next.empty()) return;
  device_.enqueue(tabulate(next, model_));
  under_way_.push_back(std::move(next));
}

const std::vector<IngotToken>& Generator::step() {
  // The scheduler would count on keys that were never written.
  if (has_failed_) fail(INGOT_DEVICE_ERROR, "an earlier step failed; make a new generator");
  has_failed_ = true;
  tokens_.clear();
  if (under_way_.empty()) enqueue_next();
  if (under_way_.empty()) {
    scheduler_.complete({}, nullptr, tokens_);
  } else {
    if (Scheduler::can_look_past(under_way_.front())) enqueue_next();
    scheduler_.complete(under_way_.front(), device_.wait(), tokens_);
    under_way_.pop_front();
  }
  has_failed_ = false;
  return tokens_;
}

void add_generator_calls(IngotApi& table) {
  table.generator_create = [](IngotModel* model, const IngotGeneratorOptions* options, IngotGenerator** generator) {
    return guarded([&] {
      required(generator, "the place for the generator") = nullptr;
      if (options != nullptr) check_size(*options, "the options");
      const IngotGeneratorOptions given = options != nullptr ? *options : IngotGeneratorOptions{};
      *generator = reinterpret_cast<IngotGenerator*>(new Generator(model_of(model), given));
    });
  };
  table.generator_destroy = [](IngotGenerator* generator) { delete reinterpret_cast<Generator*>(generator); };
  table.generator_add = [](IngotGenerator* generator, const IngotRequest* request, uint64_t* id) {
    return guarded([&] {
      uint64_t& place = required(id, "the place for the id");
      place = generator_of(generator).add(required(request, "the request"));
    });
  };
  table.generator_cancel = [](IngotGenerator* generator, uint64_t id) {
    return guarded([&] { generator_of(generator).cancel(id); });
  };
  table.generator_allow = [](IngotGenerator* generator, uint64_t id, const uint32_t* allowed) {
    return guarded([&] { generator_of(generator).allow(id, allowed); });
  };
  table.generator_step = [](IngotGenerator* generator, const IngotToken** tokens, size_t* count) {
    return guarded([&] {
      required(tokens, "the place for the tokens") = nullptr;
      required(count, "the place for the count") = 0;
      const std::vector<IngotToken>& fresh = generator_of(generator).step();
      *tokens = fresh.data();
      *count = fresh.size();
    });
  };
  table.generator_stats = [](IngotGenerator* generator, IngotGeneratorStats* stats) {
    return guarded([&] {
      check_size(required(stats, "the place for the counts"), "the place for the counts");
      *stats = generator_of(generator).stats();
    });
  };
}

}  // namespace ingot_runtime
