// Graph passes. None depends on the target, so one weights file serves every target.
#pragma once

#include <optional>
#include <set>
#include <vector>

#include "codegen/graph/graph.h"
#include "codegen/passes/precision.h"

namespace ingot {

struct KeptFloat {
  std::string layer;
  std::string reason;
};

struct Prepared {
  Graph model;
  // Computes the model's weights, and its initial state, from the tensors that the export stored.
  Graph weights;
  std::vector<KeptFloat> kept_float = {};
};

// What --quantize asks for.
struct Quantizing {
  Code code;
  std::vector<std::string> exempt = {};  // As Narrowing's.
};

// The whole pipeline, in order. `shared` names the stored tensors that other entries read too.
Prepared prepare(Graph graph, const std::optional<Narrowing>& narrowing,
                 const std::optional<Quantizing>& quantizing = {}, const std::set<std::string>& shared = {});

struct NamedGraph {
  std::string name;
  Graph graph;
};

struct PreparedEntries {
  std::vector<NamedGraph> models;
  Graph weights;
  std::vector<KeptFloat> kept_float;
};

// Prepares each entry. They share stored tensors whose contents match, and state whose name matches.
PreparedEntries prepare_entries(std::vector<NamedGraph> entries, std::optional<Narrowing> narrowing,
                                const std::optional<Quantizing>& quantizing = {});

// The most that sizes which depend on data may be, by name.
using Bounds = std::map<std::string, int64_t>;

struct DefaultBound {
  std::string name;
  int64_t bound;
  std::string source;
};

// For the sizes that shape a tensor and have no bound: one under which such tensors stay of moderate size.
std::vector<DefaultBound> default_bounds(const Graph& graph, const Bounds& given);

// Takes out the sizes that depend on data. It comes before all the other passes.
Graph pad_to_bounds(const Graph& graph, const Bounds& bounds);

// Finds attention that is spelt out as two matrix products around a softmax.
Graph recognize_attention(const Graph& graph);

// A GELU that is spelt out, with erf or with tanh, gets the short form that its operator has.
Graph recognize_gelu(const Graph& graph);

// Finds the operands of products that are spelt out as (code - zero) * scale, and makes them Packed.
Graph recognize_packing(const Graph& graph);

// Rounds and packs the weights of products, but for those that choose a token or an expert.
Graph quantize_weights(const Graph& graph, const Quantizing& quantizing);

// Spells out a packed weight for each reader that is no product.
Graph unpack_for_other_readers(const Graph& graph);

// Lets the two halves of a gate read a grouped product itself, so that they can run in its epilogue.
Graph split_gates(const Graph& graph);

// Runs a float32 model's contractions, and what follows from them, in a 16-bit type. `kept` gets what stays float32.
Graph narrow(const Graph& graph, const Narrowing& narrowing, std::vector<KeptFloat>& kept);

// Gives convolutions aligned channels and groups that fill a tensor core, or turns them into matrix products.
Graph simplify_convs(const Graph& graph);

// Writes a reduction over a small window, as in pooling, as elementwise work, which vectorises across channels.
Graph unroll_window_reductions(const Graph& graph);

// Joins matrix products of one input with several weights: q, k and v, or gate and up.
Graph merge_sibling_matmuls(const Graph& graph);

// Brings the pairs of a rotary embedding side by side, so that it can run in the epilogue of their product.
// A cache that is in `shared` keeps its order.
Graph pair_rotations(const Graph& graph, const std::set<std::string>& shared);

// Moves a norm between two products into the second one's weights and epilogue, unless those are in `shared`.
Graph fold_norms(const Graph& graph, const std::set<std::string>& shared);

// Writes straight into a tensor where a model writes into a slice of it, as into one layer of a stacked cache.
Graph flatten_nested_writes(const Graph& graph);

// Tells attention which keys its mask leaves each query, and lets it read K[slots] where that lies.
Graph narrow_attention_reads(const Graph& graph);

// Pads the depth of products, and attention's heads, with zeros until their rows are aligned.
Graph align_matmul_depth(const Graph& graph);

// Moves all work that depends on weights alone out of the model.
Prepared hoist_weights(const Graph& graph);

// A weight of fewer elements is neither packed nor kept from widening.
inline constexpr int64_t kWorthKeepingSmall = 1024;

// Which nodes can be computed at compile time.
std::vector<bool> find_known_nodes(const Graph& graph);

// Those of them that do not grow much larger than the weights that they come from.
std::vector<bool> find_fixed_nodes(const Graph& graph);

}  // namespace ingot
