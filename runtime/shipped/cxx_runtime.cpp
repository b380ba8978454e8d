// What a library needs to have a libstdc++ and a libgcc of its own, in a process that may have others.
#include <dlfcn.h>
#include <unwind.h>

#include <cstddef>

#ifdef __GLIBCXX__
// NOLINTBEGIN(bugprone-reserved-identifier, readability-identifier-naming)
namespace __gnu_cxx {
void __freeres() noexcept;
}
// NOLINTEND(bugprone-reserved-identifier, readability-identifier-naming)
#endif

namespace ingot_runtime {
namespace {

// libgcc fills in a table when it first unwinds. An exception from the caller's allocator is raised by another libgcc,
// and would abort on finding this one's table empty.
__attribute__((constructor)) void prepare_unwinder() {
  _Unwind_Backtrace([](_Unwind_Context*, void*) { return _URC_NORMAL_STOP; }, nullptr);
}

#ifdef __GLIBCXX__
// libstdc++ sets 73 kB aside for exceptions and never frees it, which would be lost at each unloading.
__attribute__((destructor)) void free_exception_reserve() {
  Dl_info own;
  Dl_info holder;
  if (dladdr(reinterpret_cast<void*>(&free_exception_reserve), &own) == 0) return;
  if (dladdr(reinterpret_cast<void*>(&__gnu_cxx::__freeres), &holder) != 0 && holder.dli_fbase == own.dli_fbase)
    __gnu_cxx::__freeres();
}
#endif

}  // namespace
}  // namespace ingot_runtime
