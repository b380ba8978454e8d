// ingot_loader::Generator as functions on a capsule. ingot/_generator.py keeps two threads from using one at once.
#include "runtime/python/generator.h"

#include <array>

#include "runtime/python/guarded.h"

namespace ingot_python {
namespace {

using ingot_loader::Generator;
using ingot_loader::Model;

// What "z#" unpacks: bytes, or None for null.
struct Words {
  const char* bytes = nullptr;
  Py_ssize_t size = 0;

  const int32_t* tokens() const { return reinterpret_cast<const int32_t*>(bytes); }
  const uint32_t* mask() const { return reinterpret_cast<const uint32_t*>(bytes); }
  size_t count() const { return static_cast<size_t>(size) / sizeof(int32_t); }
};

Object create(PyObject* arguments) {
  PyObject* model = nullptr;
  IngotGeneratorOptions options{};
  long long cache_tokens = 0;
  unsigned long long stream = 0;
  unpack(arguments, "OLfiipK", &model, &cache_tokens, &options.memory_share, &options.step_tokens,
         &options.most_running, &options.no_prefix_cache, &stream);
  options.cache_tokens = cache_tokens;
  options.stream = reinterpret_cast<void*>(stream);
  std::unique_ptr<Generator> generator;
  without_gil([&, &loaded = unwrap<Model>(model)] { generator = std::make_unique<Generator>(loaded, options); });
  const IngotGenerationInfo info = generator->info();
  const Object stops =
      make_tuple(info.stop_token_count, [&](size_t i) { return own(PyLong_FromLong(info.stop_tokens[i])); });
  const Object adapters =
      make_tuple(info.adapter_count, [&](size_t i) { return own(PyUnicode_FromString(info.adapters[i])); });
  return own(Py_BuildValue("OiiiLOO", wrap(std::move(generator)).get(), info.vocabulary_size, info.context_length,
                           info.page_tokens, static_cast<long long>(info.page_bytes), stops.get(), adapters.get()));
}

Object add(PyObject* arguments) {
  PyObject* handle = nullptr;
  IngotRequest request = ingot_request(nullptr, 0);
  Words prompt, stops, allowed;
  unsigned long long seed = 0;
  unpack(arguments, "Oz#iiz#z#ffffiffpKiiz", &handle, &prompt.bytes, &prompt.size, &request.max_new_tokens,
         &request.min_new_tokens, &stops.bytes, &stops.size, &allowed.bytes, &allowed.size, &request.repetition_penalty,
         &request.frequency_penalty, &request.presence_penalty, &request.temperature, &request.top_k, &request.top_p,
         &request.min_p, &request.has_seed, &seed, &request.logprobs, &request.draft_tokens, &request.adapter);
  request.tokens = prompt.tokens();
  request.token_count = prompt.count();
  request.stop_tokens = stops.tokens();
  request.stop_token_count = stops.count();
  request.allowed = allowed.mask();
  request.seed = seed;
  return own(PyLong_FromUnsignedLongLong(unwrap<Generator>(handle).add(request)));
}

Object cancel(PyObject* arguments) {
  PyObject* handle = nullptr;
  unsigned long long request = 0;
  unpack(arguments, "OK", &handle, &request);
  unwrap<Generator>(handle).cancel(request);
  return none();
}

Object allow(PyObject* arguments) {
  PyObject* handle = nullptr;
  unsigned long long request = 0;
  Words allowed;
  unpack(arguments, "OKz#", &handle, &request, &allowed.bytes, &allowed.size);
  unwrap<Generator>(handle).allow(request, allowed.mask());
  return none();
}

Object describe(const IngotToken& token) {
  constexpr std::array<const char*, 4> kFinishes = {nullptr, "stop", "length", "error"};
  const Object id = token.token < 0 ? none() : own(PyLong_FromLong(token.token));
  const Object top = make_tuple(static_cast<size_t>(token.top_count), [&](size_t i) {
    return own(Py_BuildValue("if", token.top_tokens[i], token.top_logprobs[i]));
  });
  return own(Py_BuildValue("KOzfO", static_cast<unsigned long long>(token.request), id.get(),
                           kFinishes.at(token.finish), token.logprob, top.get()));
}

Object step(PyObject* handle) {
  std::vector<IngotToken> tokens;
  without_gil([&tokens, &generator = unwrap<Generator>(handle)] { tokens = generator.step(); });
  return make_tuple(tokens.size(), [&](size_t i) { return describe(tokens[i]); });
}

Object stats(PyObject* handle) {
  const IngotGeneratorStats now = unwrap<Generator>(handle).stats();
  const std::array counts = {now.pages,       now.free_pages,    now.running,        now.waiting,        now.steps,
                             now.preemptions, now.reused_tokens, now.drafted_tokens, now.accepted_drafts};
  return integers(counts.data(), counts.size());
}

}  // namespace

PyMethodDef* generator_functions() {
  static PyMethodDef functions[] = {
      {"create_generator", guarded<create>, METH_VARARGS},
      {"generator_add", guarded<add>, METH_VARARGS},
      {"generator_cancel", guarded<cancel>, METH_VARARGS},
      {"generator_allow", guarded<allow>, METH_VARARGS},
      {"generator_step", guarded<step>, METH_O},
      {"generator_stats", guarded<stats>, METH_O},
      {},
  };
  return functions;
}

}  // namespace ingot_python
