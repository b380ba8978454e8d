// Turns CUDA C++ into HIP. The source is read as HIP, after cuda_names.h has declared CUDA's names and annotated each
// with what it becomes. So a name changes only where the compiler resolves it to CUDA's.
#pragma once

#include <clang/Frontend/FrontendAction.h>
#include <llvm/Support/JSON.h>
#include <llvm/Support/VirtualFileSystem.h>

namespace ingot {

// The real files, and in this folder a stand-in for each of CUDA's headers that HIP has a counterpart of.
constexpr const char* kCudaHeaderFolder = "/ingot-cuda-headers";
llvm::IntrusiveRefCntPtr<llvm::vfs::FileSystem> files_with_cuda_headers();

// Gives `edits`, `errors`, `fixed_warps`, `keeps_cuda_names` and `is_hip`. The main file's name in them is empty.
// `result` stays empty if the source has errors that only Clang's own messages explain.
std::unique_ptr<clang::FrontendAction> retarget(llvm::json::Object& result);

}  // namespace ingot
