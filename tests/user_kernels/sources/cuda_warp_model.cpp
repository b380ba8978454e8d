// Prints what cuda_warp.h gives each lane of a wavefront, with the few instructions that it uses modelled.
// A lane's value is its number, so that reading another lane's needs no threads.
#include <cstdint>
#include <cstdio>
#include <initializer_list>

#ifdef __GFX9__
constexpr unsigned kLanes = 64;
#else
constexpr unsigned kLanes = 32;
#endif

static unsigned current;
static bool votes(unsigned lane) { return lane % 3 == 0 || lane >= 48; }

// Each call here passes `true`, or the lane's vote or its opposite; `ballot_of` says which.
static bool (*ballot_of)(unsigned lane);
static uint64_t ballot() {
  uint64_t bits = 0;
  for (unsigned lane = 0; lane < kLanes; ++lane) bits |= uint64_t{ballot_of(lane)} << lane;
  return bits;
}
static uint64_t checked_ballot(bool vote) { return vote == ballot_of(current) ? ballot() : 0xbad; }

#define __device__
#define __builtin_amdgcn_mbcnt_lo(mask, base) ((base) + (current < 32 ? current : 32))
#define __builtin_amdgcn_mbcnt_hi(mask, base) ((base) + (current < 32 ? 0 : current - 32))
#define __builtin_amdgcn_ds_bpermute(address, word) ((address) / 4 % kLanes)
#define __builtin_amdgcn_ballot_w64(vote) checked_ballot(vote)
#define __builtin_amdgcn_ballot_w32(vote) static_cast<uint32_t>(checked_ballot(vote))
#define __builtin_amdgcn_fence(order, scope)
#define __builtin_amdgcn_wave_barrier()
#include "cuda_warp.h"

template <class Call>
static void print(const char* name, unsigned first, unsigned second, Call call) {
  std::printf("%s %u %u", name, first, second);
  for (current = 0; current < kLanes; ++current) std::printf(" %u", static_cast<unsigned>(call()));
  std::printf("\n");
}

int main() {
  using namespace cuda_warp;
  for (const unsigned width : {1, 4, 32}) {
    for (const unsigned by : {0, 1, 5, 16, 31, 35}) {
      print("idx", by, width, [=] { return shfl_sync(~0U, current, by, width); });
      print("up", by, width, [=] { return shfl_up_sync(~0U, current, by, width); });
      print("down", by, width, [=] { return shfl_down_sync(~0U, current, by, width); });
      print("bfly", by, width, [=] { return shfl_xor_sync(~0U, current, by, width); });
    }
  }
  for (const unsigned mask : {~0U, 0xffff0000U, 0x4U}) {
    ballot_of = votes;
    print("ballot", mask, 0, [=] { return ballot_sync(mask, votes(current)); });
    print("any", mask, 0, [=] { return any_sync(mask, votes(current)); });
    ballot_of = [](unsigned lane) { return !votes(lane); };
    print("all", mask, 0, [=] { return all_sync(mask, votes(current)); });
    ballot_of = [](unsigned) { return true; };
    print("add", mask, 0, [=] { return reduce_add_sync(mask, current); });
    print("max", mask, 0, [=] { return reduce_max_sync(mask, current); });
  }
}
