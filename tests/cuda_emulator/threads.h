#pragma once

// A GPU's threads as coroutines. Blocks run one after another, and a thread runs until it must meet others.

#include <cuda_runtime_api.h>

#include <array>
#include <cstdint>
#include <functional>

namespace inferrel::emulator {

/// Of the thread that is running.
struct Place {
  uint3 thread;
  uint3 block;
  dim3 block_size;
  int lane;
};

extern Place place;

/// It holds NaN at the start of each block.
void* shared_memory();

void run_grid(const std::function<void()>& kernel, dim3 grid, dim3 block, int shared_bytes);
/// Runs the work now, or adds it to the graph being recorded.
void queue(const std::function<void()>& work);

void meet_block();

/// What each lane of a warp brings to a meeting.
using Offer = std::array<uint64_t, 3>;
using Offers = std::array<Offer, 32>;

/// The last lane to come calls `settle`, if there is one. The result lasts until the lane's next meeting.
const Offers& meet_warp(const Offer& own, void (*settle)(Offers&) = nullptr);

/// Each lane brings four F16s of its upper row, its lower row and the other matrix, and leaves with four F32 sums.
void multiply_offers(Offers& offers);

/// Stops the program, as a GPU would stop the kernel.
void require(bool condition, const char* fault);

}  // namespace inferrel::emulator
