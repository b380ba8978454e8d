// Recognises code that is written for warps of exactly 32 lanes.
#pragma once

#include <clang/AST/ASTContext.h>

namespace ingot {

// These give where the number that says so is written, or an invalid location.
clang::SourceLocation fixed_warp_in(const clang::Stmt& statement, const clang::ASTContext& context);
clang::SourceLocation fixed_warp_in(const clang::VarDecl& variable);

}  // namespace ingot
