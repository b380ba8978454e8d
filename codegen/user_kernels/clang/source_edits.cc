#include "codegen/user_kernels/clang/source_edits.h"

#include <clang/Basic/FileManager.h>

namespace ingot {

bool SourceEdits::is_users(clang::SourceLocation token) const {
  const clang::SourceLocation written = sources_.getSpellingLoc(token);
  return written.isValid() && !sources_.isInSystemHeader(written) &&
         sources_.getFileEntryRefForID(sources_.getFileID(written)).has_value();
}

void SourceEdits::replace(clang::SourceLocation token, size_t length, std::string text) {
  if (is_users(token)) replacements_[place_of(token)] = {length, std::move(text)};
}

void SourceEdits::keep(clang::SourceLocation token) {
  if (is_users(token)) kept_.insert(place_of(token));
}

bool SourceEdits::is_replaced(clang::SourceLocation token) const {
  return is_users(token) && replacements_.contains(place_of(token)) && !kept_.contains(place_of(token));
}

SourceEdits::Place SourceEdits::place_of(clang::SourceLocation token) const {
  const auto [id, offset] = sources_.getDecomposedSpellingLoc(token);
  const clang::OptionalFileEntryRef file = sources_.getFileEntryRefForID(id);
  const bool is_named = file && id != sources_.getMainFileID();
  return {is_named ? sources_.getFileManager().getCanonicalName(*file).str() : "", offset};
}

SourceEdits::Line SourceEdits::line_of(clang::SourceLocation token) const {
  if (!is_users(token)) token = sources_.getExpansionLoc(token);
  // A PyTorch extension's files are written into the unit, under their own names.
  const clang::PresumedLoc marked = sources_.getPresumedLoc(sources_.getSpellingLoc(token));
  if (place_of(token).first.empty() && marked.isValid() && marked.getFilename()[0] == '/')
    return {marked.getFilename(), marked.getLine()};
  return {place_of(token).first, sources_.getSpellingLineNumber(token)};
}

llvm::json::Array SourceEdits::to_json() const {
  llvm::json::Array edits;
  for (const auto& [place, replacement] : replacements_) {
    if (kept_.contains(place)) continue;
    edits.push_back(llvm::json::Object{
        {"file", place.first}, {"offset", place.second}, {"length", replacement.first}, {"text", replacement.second}});
  }
  return edits;
}

}  // namespace ingot
