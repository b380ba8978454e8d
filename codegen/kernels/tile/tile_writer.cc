// Variables, statements and memory access. tile_values.cc turns nodes into them.
#include "codegen/kernels/tile/tile_writer.h"

#include <algorithm>

namespace ingot {
namespace {

constexpr int kWidestAccess = 16;

std::string subscripts(unsigned varies) {
  return fmt::format("{}{}", (varies & TileWriter::kByChunk) != 0 ? "[c]" : "",
                     (varies & TileWriter::kByLane) != 0 ? "[e]" : "");
}

}  // namespace

TileWriter::TileWriter(KernelBuilder& builder, Options options)
    : builder_(builder), graph_(builder.lowering().graph), options_(std::move(options)) {
  variables_["e"] = {kByLane, true};
}

Expr TileWriter::lane() const { return Expr::index("e", options_.lanes); }

Expr TileWriter::variable(const std::string& text, Expr extent, unsigned varies) {
  variables_[text] = {varies, true};
  return Expr::index(text, extent);
}

Expr TileWriter::declare(const std::string& name, DType type, const std::string& value, Expr extent, unsigned varies) {
  const char* spelling = type == DType::kBool ? "bool" : "Index";
  if (varies == kUniform) {
    sections_[kSetUp].line("[[maybe_unused]] const {} {} = {};", spelling, name, value);
  } else {
    sections_[kSetUp].line("[[maybe_unused]] {0} {1}[{2}];\n{3}{1}[c] = {4};", spelling, name, options_.chunks,
                           loops(varies), value);
  }
  return variable(name + subscripts(varies), extent, varies);
}

Expr TileWriter::declare_window(const std::string& first, Expr width, Expr skew) {
  window_ = {"(start[c] + e)", declare("start", DType::kI64, first, width, kByChunk), skew};
  return variable(window_->column, width, kByChunk | kByLane);
}

unsigned TileWriter::written_as(unsigned varies, Section section) const {
  return in_chunk_loop_ && section == kBody ? varies & kByLane : varies;
}

unsigned TileWriter::varies_of(Expr e) const {
  unsigned varies = kUniform;
  for_each_variable(
      e, [&](const Atom& atom) { varies |= atom.kind == AtomKind::kIndex ? variables_.at(atom.name).varies : 0; });
  return varies;
}

bool TileWriter::is_known_early(Expr e) const {
  bool early = true;
  for_each_variable(
      e, [&](const Atom& atom) { early &= atom.kind != AtomKind::kIndex || variables_.at(atom.name).early; });
  return early;
}

std::string TileWriter::loops(unsigned varies) const {
  return ((varies & kByChunk) != 0 ? fmt::format("INGOT_EACH(c, {}) ", options_.chunks) : "") +
         ((varies & kByLane) != 0 ? fmt::format("INGOT_EACH(e, {}) ", options_.lanes) : "");
}

TileWriter::Operand TileWriter::define(DType type, const std::string& text, unsigned varies, Section section) {
  return define_as(options_.prefix + std::to_string(defined_++), type, text, varies, section, "const ");
}

TileWriter::Operand TileWriter::define_as(const std::string& name, DType type, const std::string& text, unsigned varies,
                                          Section section, const char* constant) {
  CodeWriter& out = sections_.at(section);
  varies = written_as(varies, section);
  if (varies == kUniform) {
    out.line("{}{} {} = {};", constant, info(type).kernel_type, name, text);
  } else {
    out.line("{} {}{}{};", info(type).kernel_type, name,
             (varies & kByChunk) != 0 ? fmt::format("[{}]", options_.chunks) : "",
             (varies & kByLane) != 0 ? fmt::format("[{}]", options_.lanes) : "");
    out.line("{}{}{} = {};", loops(varies), name, subscripts(varies), text);
  }
  return {name + subscripts(varies), varies, type};
}

void TileWriter::statement(const std::string& text, Expr predicate, unsigned varies) {
  sections_[kBody].line("{}{}{}", loops(written_as(varies | varies_of(predicate), kBody)),
                        predicate == 1 ? "" : fmt::format("if ({}) ", builder_.text(predicate, true)), text);
}

std::string TileWriter::lanes_of(const Operand& value) {
  const bool is_array = value.text.ends_with("[e]") && value.text.find_first_of(".( ") == std::string::npos;
  const std::string lanes = is_array ? value.text : define(value.type, value.text, value.varies | kByLane).text;
  return lanes.substr(0, lanes.size() - 3);
}

void TileWriter::sweep(const std::function<void()>& write) {
  if (!options_.chunk_by_chunk) return write();
  const auto before = std::tuple(members_, known_, loaded_);
  for (const std::string& packs : kept_packs_) statement(fmt::format("forget({}[c]);", packs), 1, kByChunk);
  sections_[kBody].open("INGOT_EACH(c, {})", options_.chunks);
  in_chunk_loop_ = true;
  write();
  in_chunk_loop_ = false;
  sections_[kBody].close();
  for (const std::string& text : std::exchange(late_stores_, {})) statement(text, 1, kByChunk);
  std::tie(members_, known_, loaded_) = before;
  loaded_.insert(hoisted_.begin(), hoisted_.end());
}

void TileWriter::prefetch(const std::string& variable, Expr value, Expr asks_for_all) {
  for (const auto& [read, unused] : hoisted_) {
    const std::optional<Run> run =
        contiguous_run(read.offset, read.predicate, builder_.lowering().plan.buffers.at(read.buffer).dtype);
    const Expr offset = substitute(run ? run->start : read.offset, {{variable, value}});
    const bool is_shared = !run && varies_of(offset) == kUniform;
    const Expr predicate = both(substitute(read.predicate, {{variable, value}}), is_shared ? asks_for_all : 1);
    const std::optional<Linear> along = linear_in(read.offset, variable);
    const bool streams = along && along->slope != 0;
    if (!streams || predicate == 0 || ((varies_of(offset) | varies_of(predicate)) & kByLane) != 0) continue;
    statement(fmt::format("prefetch({} + ({}));", builder_.pointer(read.buffer, Access::kRead), builder_.text(offset)),
              predicate, varies_of(offset));
  }
}

std::vector<TileWriter::Load> TileWriter::loads() const {
  std::vector<Load> all;
  for (const auto& [read, unused] : loaded_) all.push_back(read);
  return all;
}

std::optional<TileWriter::Run> TileWriter::contiguous_run(Expr offset, Expr predicate, DType dtype) const {
  const std::optional<Linear> linear = linear_in(offset, window_ ? window_->column : "e");
  if (!linear || linear->slope != 1 || ((varies_of(linear->rest) | varies_of(predicate)) & kByLane) != 0)
    return std::nullopt;
  const int access = std::min(options_.lanes, kWidestAccess / byte_size(dtype));
  if (!window_) return provably_divisible(linear->rest, access) ? std::optional(Run{linear->rest, true}) : std::nullopt;
  const bool aligned = provably_divisible(linear->rest - window_->skew, access);
  if (!aligned && options_.lanes * byte_size(dtype) < 4) return std::nullopt;
  return Run{linear->rest + window_->first, aligned};
}

std::optional<Expr> TileWriter::aligned_start(Expr offset, Expr predicate, DType dtype) const {
  const std::optional<Run> run = contiguous_run(offset, predicate, dtype);
  return run && run->aligned ? std::optional(run->start) : std::nullopt;
}

int TileWriter::pack_alignment(DType dtype) const { return std::min(kWidestAccess, options_.lanes * byte_size(dtype)); }

TileWriter::Operand TileWriter::load(BufferId id, Expr offset, Expr predicate) {
  const Load key{id, offset, predicate};
  if (const auto found = loaded_.find(key); found != loaded_.end()) return found->second;
  const Buffer& buffer = builder_.lowering().plan.buffers.at(id);
  const bool early = options_.hoist_loads && is_known_early(offset) && is_known_early(predicate) &&
                     (options_.hoists_only_along.empty() || mentions(offset, options_.hoists_only_along));
  if (const std::optional<Operand> given = early && options_.stands_in ? options_.stands_in(key) : std::nullopt)
    return loaded_[key] = *given;
  const std::string& looped = options_.loop_variable;
  const bool is_fixed =
      looped.empty() ? buffer.role == Role::kWeight : !mentions(offset, looped) && !mentions(predicate, looped);
  const Section section = !early ? kBody : (is_fixed ? kWeightLoads : kLoads);
  const unsigned varies = written_as(varies_of(offset) | varies_of(predicate), section);
  const std::string_view element = info(buffer.dtype).kernel_type;
  const auto guarded = [&](const std::string& read, std::string_view type) {
    return predicate == 1 ? read : fmt::format("{} ? {} : {}{{}}", builder_.text(predicate, true), read, type);
  };

  const std::string name = options_.prefix + std::to_string(defined_++);
  if (section == kLoads) loaded_names_.push_back(name);
  const char* constant = section == kLoads && !looped.empty() ? "" : "const ";
  std::string text;
  if (const std::optional<Run> run = contiguous_run(offset, predicate, buffer.dtype)) {
    const std::string pointer = builder_.pointer(id, Access::kRead, pack_alignment(buffer.dtype));
    const std::string start = builder_.offset_text(id, run->start);
    const std::string pack = fmt::format("Pack<{}, {}>", element, options_.lanes);
    const std::string read =
        guarded(run->aligned ? fmt::format("load<{}>({} + ({}))", options_.lanes, pointer, start)
                             : fmt::format("load_unaligned<{}>({}, {})", options_.lanes, pointer, start),
                pack);
    if ((varies & kByChunk) != 0) {
      sections_.at(section).line("{0} {1}[{2}];\n{3}{1}[c] = {4};", pack, name, options_.chunks, loops(kByChunk), read);
      if (early && options_.keeps_packed && is_half(buffer.dtype) && options_.lanes > 1) kept_packs_.push_back(name);
    } else {
      sections_.at(section).line("{}{} {} = {};", constant, pack, name, read);
    }
    text = name + subscripts(varies & kByChunk) + ".at[e]";
  } else {
    const std::string read =
        fmt::format("{}[{}]", builder_.pointer(id, Access::kRead), builder_.offset_text(id, offset));
    text = define_as(name, buffer.dtype, guarded(read, element), varies, section, constant).text;
  }
  const Operand result{compute_type(buffer.dtype) != buffer.dtype ? "widen(" + text + ")" : text, varies,
                       compute_type(buffer.dtype)};
  if (early) hoisted_[key] = result;
  return loaded_[key] = result;
}

void TileWriter::store(BufferId id, Expr offset, Expr predicate, const Operand& value, Access access) {
  const DType dtype = builder_.lowering().plan.buffers.at(id).dtype;
  // The store rounds by itself, and the assembler would not see that once is enough.
  if (value.rounding && value.rounding->first == dtype)
    return store(id, offset, predicate, {value.rounding->second, value.varies, value.type}, access);
  const std::optional<Expr> start = aligned_start(offset, predicate, dtype);
  if (!start) {
    statement(fmt::format("{}[{}] = convert<{}>({});", builder_.pointer(id, access), builder_.offset_text(id, offset),
                          info(dtype).kernel_type, value.text),
              predicate, varies_of(offset) | value.varies);
    return;
  }
  const std::string lanes = lanes_of(value);

  const std::string place =
      fmt::format("{} + ({})", builder_.pointer(id, access, pack_alignment(dtype)), builder_.offset_text(id, *start));
  const bool can_wait = in_chunk_loop_ && dtype == DType::kF32 && is_known_early(offset) && is_known_early(predicate);
  if (options_.stores_last && can_wait) {
    const std::string name = options_.prefix + std::to_string(defined_++);
    sections_[kSetUp].line("Pack<float, {}> {}[{}];", options_.lanes, name, options_.chunks);
    statement(fmt::format("forget({}[c] = pack_of({}));", name, lanes), 1, kByChunk);
    late_stores_.push_back(fmt::format("if ({}) store({}, {}[c].at);", builder_.text(predicate, true), place, name));
    return;
  }
  statement(fmt::format("store({}, {});", place, lanes), predicate, (varies_of(offset) | value.varies) & kByChunk);
}

void write_around_wait(CodeWriter& out, const TileWriter& tile, std::string_view wait) {
  out.lines(tile.code(TileWriter::kSetUp));
  if (wait.empty()) out.line("let_next_kernel_start();");
  out.lines(tile.code(TileWriter::kWeightLoads));
  out.line("{}", wait.empty() ? "wait_for_earlier_kernels();" : wait);
  out.lines(tile.code(TileWriter::kLoads));
  out.lines(tile.code(TileWriter::kBody));
}

void write_in_order(CodeWriter& out, const TileWriter& tile) {
  for (const auto section : {TileWriter::kSetUp, TileWriter::kWeightLoads, TileWriter::kLoads, TileWriter::kBody})
    out.lines(tile.code(section));
}

std::string reducer_type(Combine combine, DType type) {
  constexpr std::array kNames = {"", "Sum", "Product", "Max", "Min", "Deviation", "ArgMax", "ArgMin"};
  return fmt::format("{}<{}>", kNames.at(static_cast<size_t>(combine)), info(type).kernel_type);
}

bool stores_only_halves(const Lowering& lowering, const Group& group) {
  bool any_half = false;
  for (const NodeId member : group.members) {
    if (!lowering.storage.contains(member)) continue;
    if (!is_half(lowering.graph[member].dtype)) return false;
    any_half = true;
  }
  return any_half;
}

std::string element_function(KernelBuilder& builder, NodeId id, const std::vector<LambdaVariable>& variables,
                             const std::function<Index(const Index&)>& index_of,
                             const std::function<std::string(const TileWriter::Operand&)>& result) {
  TileWriter tile(builder, {.hoist_loads = false});
  Index at;
  for (const LambdaVariable& variable : variables) at.push_back(tile.variable(variable.name, variable.extent));
  const TileWriter::Operand element = tile.value(id, index_of(at), 1);
  CodeWriter out;
  out.open("[&]({})",
           join(variables, ", ", [](const LambdaVariable& v) { return "[[maybe_unused]] Index " + v.name; }));
  out.lines(tile.code(TileWriter::kBody));
  out.line("return {};", result ? result(element) : element.text);
  return out.text() + "}";
}

}  // namespace ingot
