#pragma once

#include <clang/Frontend/FrontendAction.h>
#include <llvm/Support/JSON.h>

namespace ingot {

// Gives the names, symbols and parameter layouts of a source's kernels. `result` stays empty if it has errors.
std::unique_ptr<clang::FrontendAction> list_kernels(llvm::json::Object& result);

}  // namespace ingot
