// Counts what each warp-wide access would cost: 32-byte sectors in global memory, bank conflicts in shared memory.
//
// Lanes run one after another here, so a request is rebuilt afterwards, from the n-th time that each lane ran an
// instruction. That is exact while a warp's lanes take the same path, or only drop out.

#include <algorithm>
#include <array>
#include <map>
#include <tuple>
#include <vector>

#include "runtime.h"

namespace traffic {
namespace {

constexpr int SECTOR_BYTES = 32;
constexpr int BANKS = 32;
constexpr int BANK_BYTES = 4;

using Flow = std::tuple<bool, int64_t, bool>;  // is_shared, array, is_store
using Addresses = std::vector<uintptr_t>;

struct Instruction {
  int size;
  std::array<Addresses, WARP_SIZE> by_lane;

  // The addresses of lanes [first, last) in the n-th request.
  Addresses request(size_t n, int first = 0, int last = WARP_SIZE) const {
    Addresses addresses;
    for (int lane = first; lane < last; ++lane) {
      if (n < by_lane[lane].size()) addresses.push_back(by_lane[lane][n]);
    }
    return addresses;
  }
};

std::map<std::pair<const void*, Flow>, Instruction> warp_instructions;
std::map<Flow, Traffic> block_totals;
std::vector<Traffic> launch_totals;

// The distinct aligned units of `unit_bytes` in which the addresses lie.
Addresses distinct_units(Addresses addresses, int unit_bytes) {
  for (uintptr_t& address : addresses) address /= unit_bytes;
  std::sort(addresses.begin(), addresses.end());
  addresses.erase(std::unique(addresses.begin(), addresses.end()), addresses.end());
  return addresses;
}

// Shared memory serves 128 bytes a pass: a warp of words, half a warp of 8-byte accesses or a quarter of 16-byte ones.
// Only lanes of one pass can conflict, and lanes that want the same word share it.
int64_t conflict_ways(const Instruction& instruction, size_t n) {
  const int unit_bytes = std::max(instruction.size, BANK_BYTES);
  const int lanes_per_pass = BANKS * BANK_BYTES / unit_bytes;
  int ways = 0;
  for (int first = 0; first < WARP_SIZE; first += lanes_per_pass) {
    std::array<int, BANKS> demand{};
    for (uintptr_t unit : distinct_units(instruction.request(n, first, first + lanes_per_pass), unit_bytes)) {
      ways = std::max(ways, ++demand[unit % lanes_per_pass]);
    }
  }
  return ways;
}

void add_requests(const Instruction& instruction, Traffic& total) {
  total.widest_access = std::max<int64_t>(total.widest_access, instruction.size);
  for (size_t n = 0;; ++n) {
    const Addresses addresses = instruction.request(n);
    if (addresses.empty()) return;
    ++total.requests;
    total.bytes_used += distinct_units(addresses, instruction.size).size() * instruction.size;
    if (total.is_shared) {
      total.worst_conflict = std::max(total.worst_conflict, conflict_ways(instruction, n));
    } else {
      total.sectors += distinct_units(addresses, SECTOR_BYTES).size();
    }
  }
}

}  // namespace

void begin_launch() {
  warp_instructions.clear();
  block_totals.clear();
  launch_totals.clear();
}

void note(const Access& access, bool is_shared, int64_t array) {
  if (!launch.counts_traffic) return;
  Instruction& instruction = warp_instructions[{access.instruction, {is_shared, array, access.is_store}}];
  instruction.size = access.size;
  instruction.by_lane[now.thread % WARP_SIZE].push_back(access.address);
}

void end_warp_phase() {
  for (const auto& [key, instruction] : warp_instructions) {
    const auto [is_shared, array, is_store] = key.second;
    const Traffic nothing_yet{now.block, is_shared, array, is_store, 0, 0, 0, 0, 0};
    add_requests(instruction, block_totals.try_emplace(key.second, nothing_yet).first->second);
  }
  warp_instructions.clear();
}

void end_block() {
  for (const auto& [flow, total] : block_totals) launch_totals.push_back(total);
  block_totals.clear();
  outcome.traffic = launch_totals.data();
  outcome.traffic_count = launch_totals.size();
}

}  // namespace traffic
