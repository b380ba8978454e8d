#include "codegen/frontends/pt2/alias.h"

#include "codegen/support/error.h"

namespace ingot {

Alias::Alias(Value value) : storage_(std::make_shared<Storage>(Storage{value})) {}

Alias Alias::view(Value current, std::function<Value(Value)> derive) const {
  Alias alias = *this;
  alias.link_ = std::make_shared<Link>(Link{link_, std::move(derive), current, storage_->writes});
  return alias;
}

Value Alias::read() const { return read(link_.get()); }

Value Alias::read(Link* link) const {
  if (link == nullptr) return storage_->value;
  if (std::exchange(link->writes_seen, storage_->writes) != storage_->writes) {
    link->value = link->derive(read(link->parent.get()));
  }
  return link->value;
}

Value Alias::derive_from(const Link* link, Value base) {
  return link == nullptr ? base : link->derive(derive_from(link->parent.get(), base));
}

void Alias::write(Value value) const {
  Value& base = storage_->value;
  value = broadcast_to(cast(value, base.dtype()), read().shape());
  if (element_count(value.shape()) == 0) return;
  // Taking the same view of a tensor of offsets shows which elements this alias covers.
  const Value all_offsets =
      formula(*base.graph, DType::kI64, base.shape(), flatten(axis_variables(base.shape()), base.shape()));
  const std::optional<Expr> offsets = integer_formula(derive_from(link_.get(), all_offsets));
  if (!offsets) fail("it writes through a view whose elements cannot be worked out");
  base = scatter(base, value, {unflatten(*offsets, base.shape())}, {});
  ++storage_->writes;
  if (link_ != nullptr) *link_ = {link_->parent, link_->derive, value, storage_->writes};
}

bool Alias::was_written() const { return storage_->writes > 0; }

}  // namespace ingot
