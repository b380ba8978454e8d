#include "page_pool.h"

#include <algorithm>

namespace ingot_runtime {

PagePool::Key PagePool::key_of(Prefix before, const int32_t* tokens) {
  Key key{before, {}};
  std::copy_n(tokens, step::kPageTokens, key.second.begin());
  return key;
}

int PagePool::take() {
  int page = static_cast<int>(pages_.size());
  if (!blank_.empty()) {
    page = blank_.back();
    blank_.pop_back();
  } else if (page < size_) {
    pages_.emplace_back();
  } else {
    page = idle_.front();
    idle_.pop_front();
    known_.erase(pages_[page].known);
  }
  pages_[page] = {1, false, {}, {}};
  --free_;
  return page;
}

void PagePool::release(int page) {
  Page& own = pages_[page];
  if (--own.holders > 0) return;
  ++free_;
  if (own.is_known) {
    own.idle = idle_.insert(idle_.end(), page);
  } else {
    blank_.push_back(page);
  }
}

std::optional<PagePool::Found> PagePool::share(Prefix before, const int32_t* tokens) {
  const auto found = known_.find(key_of(before, tokens));
  if (found == known_.end()) return std::nullopt;
  Page& own = pages_[found->second.page];
  if (own.holders++ == 0) {
    idle_.erase(own.idle);
    --free_;
  }
  return found->second;
}

PagePool::Prefix PagePool::remember(int page, Prefix before, const int32_t* tokens) {
  const auto [known, is_new] = known_.try_emplace(key_of(before, tokens), Found{page, ++last_prefix_});
  if (is_new) {
    pages_[page].is_known = true;
    pages_[page].known = known;
  }
  return known->second.prefix;
}

}  // namespace ingot_runtime
