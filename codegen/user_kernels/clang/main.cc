// Reads a source file with Clang, and writes as JSON its kernels, or the edits that turn its CUDA into HIP.
// Usage: ingot-clang [--retarget] OUT.json SOURCE [CLANG FLAGS...]
#include <clang/Tooling/Tooling.h>

#include "codegen/user_kernels/clang/list_kernels.h"
#include "codegen/user_kernels/clang/retarget.h"

int main(int argc, char** argv) {
  const bool retargets = argc > 1 && llvm::StringRef(argv[1]) == "--retarget";
  const std::vector<std::string> words(argv + (retargets ? 2 : 1), argv + argc);
  if (words.size() < 2) {
    llvm::errs() << "usage: ingot-clang [--retarget] OUT.json SOURCE [CLANG FLAGS...]\n";
    return 2;
  }
  std::vector<std::string> command = {argv[0], "--driver-mode=g++", "-fsyntax-only"};
  if (retargets) command.insert(command.end(), {"-isystem", ingot::kCudaHeaderFolder});
  command.insert(command.end(), words.begin() + 2, words.end());
  command.push_back(words[1]);

  llvm::json::Object result;
  const auto files = llvm::makeIntrusiveRefCnt<clang::FileManager>(
      clang::FileSystemOptions(), retargets ? ingot::files_with_cuda_headers() : nullptr);
  clang::tooling::ToolInvocation(command, retargets ? ingot::retarget(result) : ingot::list_kernels(result),
                                 files.get())
      .run();
  if (result.empty()) return 1;
  std::error_code error;
  llvm::raw_fd_ostream out(words[0], error);
  if (!error) out << llvm::json::Value(std::move(result)) << "\n";
  return error ? 1 : 0;
}
