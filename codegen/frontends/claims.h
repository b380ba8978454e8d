// How a user's kernels take an exported operator before the importer decomposes or refuses it.
#pragma once

#include <map>
#include <optional>
#include <string>

#include "codegen/frontends/call.h"

namespace ingot {

struct Claim {
  Values results;
  // The new value of each argument that the operator writes, by name.
  std::map<std::string, Value> written;
};

// Operators are named as PyTorch's dispatcher names them, without overload: "aten::rms_norm".
class OperatorClaims {
 public:
  virtual ~OperatorClaims() = default;

  virtual bool implements(const std::string& name) const = 0;
  // The operator's nodes, or nothing where it is declined.
  virtual std::optional<Claim> offer(const std::string& name, const Call& call) = 0;
  // Why the last offer was declined.
  virtual std::string reason() const = 0;
};

}  // namespace ingot
