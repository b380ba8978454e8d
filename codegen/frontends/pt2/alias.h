#pragma once

#include <functional>
#include <memory>

#include "codegen/graph/build.h"

namespace ingot {

// A PyTorch tensor, which may be written in place or share memory with others, over the functional graph.
// A write gives the shared storage a new value, and each alias derives its own from that when next read.
class Alias {
 public:
  // A tensor with storage of its own.
  explicit Alias(Value value);

  // A view of this tensor. `derive` must only rearrange the elements of what it is given.
  Alias view(Value current, std::function<Value(Value)> derive) const;

  Value read() const;
  void write(Value value) const;
  bool was_written() const;

 private:
  struct Storage {
    Value value;
    int writes = 0;
  };
  struct Link {
    std::shared_ptr<Link> parent;
    std::function<Value(Value)> derive;
    Value value;
    int writes_seen;
  };

  Value read(Link* link) const;
  static Value derive_from(const Link* link, Value base);

  std::shared_ptr<Storage> storage_;
  std::shared_ptr<Link> link_;
};

}  // namespace ingot
