#include <cstdlib>
#include <cstring>

#include "tests/support/stand_in_driver/state.h"

using namespace stand_in;

namespace {

// The host maps nothing here, and an address is never given out twice.
constexpr CUdeviceptr kFirstAddress = CUdeviceptr{0x2a} << 40;
constexpr size_t kCapacity = size_t{8} << 30;
CUdeviceptr next_address = kFirstAddress;

struct Allocation : Object {
  CUdeviceptr address = 0;
  size_t size = 0;
  bool on_host = false;
  std::unique_ptr<char, void (*)(void*)> bytes{nullptr, std::free};
};

Allocation* allocate(const char* kind, size_t size) {
  check_no_capture_forbids();
  valid(size > 0, "the size is zero");
  if (size > kCapacity) answer(CUDA_ERROR_OUT_OF_MEMORY);
  auto* allocation = create<Allocation>(kind);
  allocation->size = size;
  allocation->bytes.reset(static_cast<char*>(std::calloc(size, 1)));
  return allocation;
}

Allocation& holding(CUdeviceptr address, size_t size) {
  for (Allocation* allocation : all<Allocation>()) {
    if (address >= allocation->address && address + size <= allocation->address + allocation->size) {
      return live(allocation);
    }
  }
  valid(false, "an address lies outside all live memory");
  std::abort();
}

char* bytes_at(CUdeviceptr address, size_t size) {
  Allocation& allocation = holding(address, size);
  return allocation.bytes.get() + (address - allocation.address);
}

void release(CUdeviceptr address, bool on_host) {
  check_no_capture_forbids();
  Allocation& allocation = holding(address, 1);
  valid(allocation.address == address && allocation.on_host == on_host, "the address is not one that was allocated");
  destroy(&allocation);
}

void transfer(CUstream stream, std::function<void()> action) { enqueue(stream, {nullptr, {}, std::move(action)}); }

}  // namespace

void* stand_in::check_if_address(uint64_t word) {
  return word >= kFirstAddress && word < next_address ? bytes_at(word, 0) : nullptr;
}

CUresult cuMemGetInfo(size_t* free, size_t* total) {
  STAND_IN_CALL(kWork, {
    *free = *total = kCapacity;
    for (const Allocation* allocation : all<Allocation>())
      *free -= allocation->on_host ? 0 : std::min(*free, allocation->size);
  });
}

CUresult cuMemAlloc(CUdeviceptr* address, size_t size) {
  STAND_IN_CALL(kWork, {
    *address = allocate("device memory", size)->address = next_address;
    next_address += (size / 512 + 2) * 512;
  });
}

CUresult cuMemHostAlloc(void** address, size_t size, unsigned /*flags*/) {
  STAND_IN_CALL(kWork, {
    Allocation* allocation = allocate("host memory", size);
    *address = allocation->bytes.get();
    allocation->address = reinterpret_cast<CUdeviceptr>(*address);
    allocation->on_host = true;
  });
}

CUresult cuMemFree(CUdeviceptr address) {
  STAND_IN_CALL(kUndo, { release(address, false); });
}

CUresult cuMemFreeHost(void* address) {
  STAND_IN_CALL(kUndo, { release(reinterpret_cast<CUdeviceptr>(address), true); });
}

CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void* from, size_t size, CUstream stream) {
  STAND_IN_CALL(kWork, { transfer(stream, [=] { std::memcpy(bytes_at(to, size), from, size); }); });
}

CUresult cuMemcpyDtoHAsync(void* to, CUdeviceptr from, size_t size, CUstream stream) {
  STAND_IN_CALL(kWork, { transfer(stream, [=] { std::memcpy(to, bytes_at(from, size), size); }); });
}

CUresult cuMemcpyDtoDAsync(CUdeviceptr to, CUdeviceptr from, size_t size, CUstream stream) {
  STAND_IN_CALL(kWork, { transfer(stream, [=] { std::memcpy(bytes_at(to, size), bytes_at(from, size), size); }); });
}

CUresult cuMemsetD8Async(CUdeviceptr to, unsigned char value, size_t size, CUstream stream) {
  STAND_IN_CALL(kWork, { transfer(stream, [=] { std::memset(bytes_at(to, size), value, size); }); });
}
