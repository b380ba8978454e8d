#pragma once

#include <vector>

#include "codegen/support/json.h"
#include "ingot.h"

namespace ingot {

// One line of `ingot generate`'s file. It checks the fields' types, and leaves their ranges to the library.
class RequestLine {
 public:
  RequestLine(std::string_view text, int vocabulary_size);
  RequestLine(const RequestLine&) = delete;
  RequestLine& operator=(const RequestLine&) = delete;

  const IngotRequest& request() const { return request_; }

 private:
  void read_field(const std::string& name, const Json& value, int vocabulary_size);

  IngotRequest request_ = ingot_request(nullptr, 0);
  std::vector<int32_t> tokens_;
  std::vector<int32_t> stop_tokens_;
  std::vector<uint32_t> allowed_;
  std::string adapter_;
};

}  // namespace ingot
