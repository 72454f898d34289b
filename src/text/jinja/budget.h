#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

namespace inferrel::jinja {

// Templates come from strangers, so all that one can consume is bounded. docs/chat-templates.md lists these figures.
inline constexpr size_t kMaxSourceBytes = 512 << 10;
inline constexpr int kMaxSyntaxNesting = 64;     ///< Blocks and brackets inside one another.
inline constexpr int kMaxExpressionDepth = 256;  ///< Also counts each link of a chain such as `a + b + c`.
inline constexpr int kMaxDataNesting = 128;
inline constexpr int kMaxCallDepth = 100;
inline constexpr int64_t kMaxRangeSize = 100'000;  ///< As in Jinja2's sandbox.
inline constexpr size_t kMaxStringBytes = 32 << 20;
inline constexpr int64_t kMaxSteps = 50'000'000;
inline constexpr int64_t kMaxMemoryBytes = 256 << 20;
inline constexpr int64_t kMaxStackBytes = 256 << 10;

/// While one is alive, the functions below count this thread's work and fail at the limits.
///
/// It is found through the thread, because every string and container would otherwise have to carry it.
class Budget {
 public:
  Budget();
  ~Budget();
  Budget(const Budget&) = delete;
  Budget& operator=(const Budget&) = delete;
};

/// A step is about the cost of visiting one node, item or character.
void spend_steps(size_t steps = 1);
/// For bytes that are copied or compared in bulk.
inline void spend_on_bytes(size_t bytes) { spend_steps(1 + bytes / 32); }
void take_memory(size_t bytes);
void return_memory(size_t bytes);
/// Measures the stack itself, since the size of a frame varies with the compiler and its options.
void check_stack();

template <class T>
struct MeteredAllocator {
  using value_type = T;

  MeteredAllocator() = default;
  template <class Other>
  MeteredAllocator(const MeteredAllocator<Other>&) {}

  T* allocate(size_t count) {
    take_memory(bytes(count));
    return std::allocator<T>().allocate(count);
  }
  void deallocate(T* items, size_t count) {
    std::allocator<T>().deallocate(items, count);
    return_memory(bytes(count));
  }
  bool operator==(const MeteredAllocator&) const = default;

 private:
  static size_t bytes(size_t count) { return count * sizeof(T); }  // NOLINT(bugprone-sizeof-expression)
};

template <class T>
using Vector = std::vector<T, MeteredAllocator<T>>;

template <class T, class... Args>
std::shared_ptr<T> make_metered(Args&&... args) {
  return std::allocate_shared<T>(MeteredAllocator<T>(), std::forward<Args>(args)...);
}

}  // namespace inferrel::jinja
