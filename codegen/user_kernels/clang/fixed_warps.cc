#include "codegen/user_kernels/clang/fixed_warps.h"

#include <clang/AST/ExprCXX.h>
#include <clang/Lex/Lexer.h>

namespace ingot {
namespace {

using clang::SourceLocation;
using llvm::dyn_cast_or_null;

constexpr int kLanes = 32;
constexpr int kMostVariablesFollowed = 3;

const clang::Expr* value_of_variable(const clang::Stmt* expression) {
  const auto* name = dyn_cast_or_null<clang::DeclRefExpr>(expression);
  const auto* variable = name != nullptr ? dyn_cast_or_null<clang::VarDecl>(name->getDecl()) : nullptr;
  return variable != nullptr ? variable->getInit() : nullptr;
}

// Finds the literal behind an expression that is `wanted`, through constants and the `- 1` of a mask.
SourceLocation literal(const clang::Expr* expression, int wanted, int variables = kMostVariablesFollowed) {
  if (expression == nullptr) return {};
  expression = expression->IgnoreParenCasts();
  if (const auto* number = dyn_cast_or_null<clang::IntegerLiteral>(expression))
    return number->getValue() == wanted ? number->getLocation() : SourceLocation();
  if (const auto* binary = dyn_cast_or_null<clang::BinaryOperator>(expression)) {
    if (binary->getOpcode() == clang::BO_Sub && literal(binary->getRHS(), 1, 0).isValid())
      return literal(binary->getLHS(), wanted + 1, variables);
    if (binary->getOpcode() == clang::BO_Div && literal(binary->getRHS(), 2, 0).isValid())
      return literal(binary->getLHS(), wanted * 2, variables);
  }
  return variables > 0 ? literal(value_of_variable(expression), wanted, variables - 1) : SourceLocation();
}

std::string name_in(const clang::Stmt* expression) {
  if (const auto* name = dyn_cast_or_null<clang::DeclRefExpr>(expression)) return name->getNameInfo().getAsString();
  if (const auto* name = dyn_cast_or_null<clang::OverloadExpr>(expression)) return name->getName().getAsString();
  return "";
}

bool mentions(const clang::Stmt* statement, llvm::StringRef prefix, int variables) {
  if (statement == nullptr) return false;
  if (name_in(statement).starts_with(prefix)) return true;
  // threadIdx.x is a property, whose object hides behind one of these.
  if (const auto* hidden = dyn_cast_or_null<clang::OpaqueValueExpr>(statement))
    return mentions(hidden->getSourceExpr(), prefix, variables);
  if (variables > 0 && mentions(value_of_variable(statement), prefix, variables - 1)) return true;
  return llvm::any_of(statement->children(),
                      [&](const clang::Stmt* part) { return mentions(part, prefix, variables); });
}

// WARP_SIZE, kWarpWidth or THREADS_PER_WARP, but not NUM_WARPS or kWarpTile.
bool names_a_warps_size(llvm::StringRef name) {
  const auto has = [&](const char* word) { return name.contains_insensitive(word); };
  return has("warp") && !has("warps_") && !has("tile") &&
         (name.ends_with_insensitive("warp") || has("size") || has("width") || has("lanes") || has("threads"));
}

SourceLocation in_lane_arithmetic(const clang::BinaryOperator& binary) {
  SourceLocation number;
  switch (binary.getOpcode()) {
    case clang::BO_Div:
    case clang::BO_Rem: number = literal(binary.getRHS(), kLanes); break;
    case clang::BO_And: number = literal(binary.getRHS(), kLanes - 1); break;
    case clang::BO_Shr: number = literal(binary.getRHS(), 5); break;
    default: break;
  }
  return number.isValid() && mentions(binary.getLHS(), "threadIdx", kMostVariablesFollowed) ? number : SourceLocation();
}

// A reduction halves its distance from 16, or doubles it up to 32.
SourceLocation in_shuffle_loop(const clang::ForStmt& loop) {
  if (!mentions(loop.getBody(), "__shfl", 0)) return {};
  const auto* start = dyn_cast_or_null<clang::DeclStmt>(loop.getInit());
  const auto* distance = start != nullptr ? dyn_cast_or_null<clang::VarDecl>(*start->decl_begin()) : nullptr;
  const SourceLocation first = literal(distance != nullptr ? distance->getInit() : nullptr, kLanes / 2);
  const auto* bound = dyn_cast_or_null<clang::BinaryOperator>(loop.getCond());
  return first.isValid() || bound == nullptr ? first : literal(bound->getRHS(), kLanes);
}

}  // namespace

SourceLocation fixed_warp_in(const clang::Stmt& statement, const clang::ASTContext& context) {
  if (const auto* binary = dyn_cast_or_null<clang::BinaryOperator>(&statement)) return in_lane_arithmetic(*binary);
  if (const auto* loop = dyn_cast_or_null<clang::ForStmt>(&statement)) return in_shuffle_loop(*loop);
  if (const auto* call = dyn_cast_or_null<clang::CallExpr>(&statement)) {
    const bool has_width = call->getNumArgs() == 4 && mentions(call->getCallee(), "__shfl", 0);
    return has_width ? literal(call->getArg(3), kLanes) : SourceLocation();
  }
  const auto* number = dyn_cast_or_null<clang::IntegerLiteral>(&statement);
  if (number == nullptr || number->getValue() != kLanes || !number->getLocation().isMacroID()) return {};
  const llvm::StringRef macro =
      clang::Lexer::getImmediateMacroName(number->getLocation(), context.getSourceManager(), context.getLangOpts());
  return names_a_warps_size(macro) ? number->getLocation() : SourceLocation();
}

SourceLocation fixed_warp_in(const clang::VarDecl& variable) {
  const bool is_size = variable.getIdentifier() != nullptr && names_a_warps_size(variable.getName());
  return is_size ? literal(variable.getInit(), kLanes) : SourceLocation();
}

}  // namespace ingot
