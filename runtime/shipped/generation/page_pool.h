// Which pages are in use, and which hold tokens that a later request may start with.
#pragma once

#include <array>
#include <list>
#include <map>
#include <optional>
#include <vector>

#include "step_format.h"

namespace ingot_runtime {

namespace step = ingot_device::step;

class PagePool {
 public:
  // Names all the tokens up to the end of some page. It is never given out twice, so unlike a hash it cannot collide.
  using Prefix = uint64_t;
  // No tokens yet. Adapters give the same tokens other keys.
  static constexpr Prefix start_of(int adapter) { return ~static_cast<Prefix>(adapter); }

  struct Found {
    int page;
    Prefix prefix;
  };

  explicit PagePool(int pages) : size_(pages), free_(pages) {}

  int size() const { return size_; }
  int free_pages() const { return free_; }

  // Some page must be free. One that remembers tokens goes last, and the longest unused of those first.
  int take();
  void release(int page);

  // Takes a share in the page that has these tokens after `before`.
  std::optional<Found> share(Prefix before, const int32_t* tokens);
  // Says that a full page has these tokens after `before`.
  Prefix remember(int page, Prefix before, const int32_t* tokens);

 private:
  using Key = std::pair<Prefix, std::array<int32_t, step::kPageTokens>>;
  using Known = std::map<Key, Found>;

  struct Page {
    int holders = 0;
    bool is_known = false;
    Known::iterator known;
    std::list<int>::iterator idle;  // While it is known, and nobody holds it.
  };

  static Key key_of(Prefix before, const int32_t* tokens);

  int size_;
  int free_;
  std::vector<Page> pages_;  // Those that have been used.
  std::vector<int> blank_;
  std::list<int> idle_;
  Known known_;
  Prefix last_prefix_ = 0;
};

}  // namespace ingot_runtime
