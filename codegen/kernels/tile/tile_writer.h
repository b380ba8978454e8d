#pragma once

#include <array>
#include <map>
#include <string>

#include "codegen/kernels/builder/kernel_builder.h"

namespace ingot {

// Writes straight-line code for one thread's tile of elements: some chunks, each of some neighbouring lanes.
// A value is a scalar or an array, by what it varies with. A load that is contiguous over the lanes is one access.
class TileWriter {
 public:
  enum Varies : uint8_t { kUniform = 0, kByChunk = 1, kByLane = 2 };
  // Loads whose addresses are known up front go first, so that they are all in flight together.
  enum Section : uint8_t { kSetUp, kWeightLoads, kLoads, kBody };

  struct Operand {
    std::string text;
    unsigned varies = kUniform;
    DType type = DType::kBool;
    // If the text only rounds another: to which type, and that other.
    std::optional<std::pair<DType, std::string>> rounding = {};
  };

  struct Load {
    BufferId buffer;
    Expr offset;
    Expr predicate;
    auto operator<=>(const Load&) const = default;
  };

  struct Options {
    int chunks = 1;
    int lanes = 1;
    bool hoist_loads = true;
    bool quick_math = false;
    std::string prefix = "v";
    // If it names a variable, only the loads whose addresses depend on that go first.
    std::string hoists_only_along = {};
    bool chunk_by_chunk = false;  // See `sweep`.
    // Each sweep widens hoisted 16-bit loads anew, which halves the registers that hold them in between.
    bool keeps_packed = false;
    // A sweep's float32 results wait in registers until its end, since a load may not overtake a store.
    bool stores_last = false;
    // If it names a loop's variable, kLoads has the loads that depend on that, and kWeightLoads those that do not.
    std::string loop_variable = {};
    // May give the value of a load whose address is known up front, in place of that load.
    std::function<std::optional<Operand>(const Load&)> stands_in = {};
    // Likewise for a node that is read unconditionally, at an index that is known up front.
    std::function<std::optional<Operand>(NodeId, const Index&)> supplies = {};
    // Whether a node's last bits follow from the order of a sum, so that quick quotients and roots of it lose nothing.
    std::function<bool(NodeId)> is_inexact = {};
  };

  TileWriter(KernelBuilder& builder, Options options);

  Expr lane() const;
  // Makes a C++ variable of the caller's usable in index expressions.
  Expr variable(const std::string& text, Expr extent, unsigned varies = kUniform);
  // As `variable`, and declares it first.
  Expr declare(const std::string& name, DType type, const std::string& value, Expr extent, unsigned varies = kUniform);

  // Declares each chunk's first column, and gives the column of an element. `skew` + `first` is a multiple of the
  // lanes, and each pack has lanes - 1 more columns after it. That lets any load along the columns be a wide one.
  Expr declare_window(const std::string& first, Expr width, Expr skew);

  // Any read of a member gives its element at `position`, a row-major offset. It is computed when first needed.
  void add_member(NodeId id, Expr position, Expr predicate);
  void set_member(NodeId id, const Operand& value);
  // The anchor's elements come in `sums`, `step` of them for each lane.
  void set_anchor(NodeId id, const std::string& sums, int step);
  // The anchor's sum itself, for a store to round.
  Operand anchor_value(const Index& index);

  // Memory is touched only where the predicate holds; elsewhere the value is unspecified.
  Operand value(NodeId id, const Index& index, Expr predicate);
  // As `value`, and rounded even where that is not: a constant, or one of the lowering's `unrounded`.
  Operand exact_value(NodeId id, const Index& index, Expr predicate);
  // Makes a value that was read from `source` under the predicate `valid` zero elsewhere.
  Operand zero_unless(Expr valid, NodeId source, const Operand& value);

  // Loads and checks a lookup's positions. Returns the index that they give, and where they are all in bounds.
  std::pair<Index, Expr> resolve(const Node& node, const op::Lookup& lookup, const Index& index, Expr predicate);

  // Where the lanes start, if they are neighbours in memory that one aligned access reaches.
  std::optional<Expr> aligned_start(Expr offset, Expr predicate, DType dtype) const;
  int pack_alignment(DType dtype) const;
  Operand load(BufferId buffer, Expr offset, Expr predicate);
  void store(BufferId buffer, Expr offset, Expr predicate, const Operand& value, Access access = Access::kWrite);
  // Stores the member if it has a buffer.
  void store_member(NodeId id, Expr predicate);

  Operand define(DType type, const std::string& text, unsigned varies, Section section = kBody);
  // Repeats a statement over what it varies with.
  void statement(const std::string& text, Expr predicate, unsigned varies);
  // An array of the value's lanes.
  std::string lanes_of(const Operand& value);

  // Calls `write`. With `chunk_by_chunk`, its code finishes one chunk before it starts the next, and of the values
  // that it computes only hoisted loads outlive it.
  void sweep(const std::function<void()>& write);
  // Asks for what the hoisted loads that advance with the variable would read at another value of it. Requests for
  // one place queue up in L2, so an element that threads share is asked for only where `asks_for_all` holds.
  void prefetch(const std::string& variable, Expr value, Expr asks_for_all);

  // The variables that kLoads declares.
  const std::vector<std::string>& loaded_names() const { return loaded_names_; }
  std::vector<Load> loads() const;
  unsigned varies_of(Expr e) const;
  KernelBuilder& builder() { return builder_; }
  const std::string& code(Section section) const { return sections_.at(section).text(); }
  // The section's code since it was last taken.
  std::string take(Section section) { return std::exchange(sections_.at(section), {}).text(); }

 private:
  struct Member {
    Expr position;
    Expr predicate;
    std::optional<Operand> value;
  };

  // A load's or a store's lanes, where they are neighbours in memory.
  struct Run {
    Expr start;
    bool aligned;
  };

  Operand define_as(const std::string& name, DType type, const std::string& text, unsigned varies, Section section,
                    const char* constant);
  Operand compute(NodeId id, const Index& index, Expr predicate);
  Operand member_value(NodeId id);
  // Where each lane reads the element of its neighbour: the offset of its own.
  std::optional<Expr> unswapped(Expr offset, Expr predicate) const;
  // What readers get of a computed value. A store rounds by itself.
  Operand rounded(NodeId id, const Operand& computed);

  Operand compute_elementwise(const Node& node, ScalarOp op, const Index& index, Expr predicate);
  Operand compute_concat(const Node& node, size_t axis, const Index& index, Expr predicate);
  std::optional<Run> contiguous_run(Expr offset, Expr predicate, DType dtype) const;
  unsigned written_as(unsigned varies, Section section) const;
  std::string loops(unsigned varies) const;
  bool is_known_early(Expr e) const;

  struct Variable {
    unsigned varies;
    bool early;
  };

  struct Window {
    std::string column;
    Expr first;
    Expr skew;
  };

  KernelBuilder& builder_;
  const Graph& graph_;
  Options options_;
  std::array<CodeWriter, 4> sections_;
  std::map<std::string, Variable> variables_;
  std::map<NodeId, Member> members_;
  std::map<std::tuple<NodeId, Index, Expr>, Operand> known_;
  std::map<Load, Operand> loaded_;
  std::map<Load, Operand> hoisted_;
  std::vector<std::string> kept_packs_;
  std::vector<std::string> loaded_names_;
  std::vector<std::string> late_stores_;
  std::optional<Window> window_;
  bool in_chunk_loop_ = false;
  std::optional<NodeId> anchor_;
  std::string sums_;
  int anchor_step_ = 1;
  int defined_ = 0;
};

// Writes a tile's code with the wait for earlier kernels after its loads of weights. A kernel that gives its own
// `wait` also lets the next start by itself.
void write_around_wait(CodeWriter& out, const TileWriter& tile, std::string_view wait = {});

// Writes all of a tile's code, in a kernel that has waited.
void write_in_order(CodeWriter& out, const TileWriter& tile);

// The name of reduce.h's reducer for elements of the given type.
std::string reducer_type(Combine combine, DType type);

// Whether all that the group stores in floats is 16-bit, so that approximate functions will do.
bool stores_only_halves(const Lowering& lowering, const Group& group);

// A lambda over the given variables that returns the node's element at `index`.
struct LambdaVariable {
  std::string name;
  Expr extent;
};
std::string element_function(KernelBuilder& builder, NodeId id, const std::vector<LambdaVariable>& variables,
                             const std::function<Index(const Index&)>& index_of,
                             const std::function<std::string(const TileWriter::Operand&)>& result = {});

}  // namespace ingot
