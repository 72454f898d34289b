#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <span>
#include <string_view>
#include <utility>

namespace inferrel {

/// Owns an open file or pipe, which other programs do not inherit. Nothing here throws, so that callers can word their
/// own errors: after a failure, `errno` says why on every system.
class Descriptor {
 public:
  Descriptor() = default;
  /// Takes a file descriptor, or a handle on Windows.
  explicit Descriptor(intptr_t native) : native_(native) {}
  Descriptor(Descriptor&& other) noexcept : native_(std::exchange(other.native_, kNone)) {}
  Descriptor& operator=(Descriptor other) noexcept {
    std::swap(native_, other.native_);
    return *this;
  }
  ~Descriptor();

  static Descriptor for_reading(const std::filesystem::path& path);
  /// Keeps what the file holds, or creates it.
  static Descriptor for_writing(const std::filesystem::path& path);
  /// Fails if the path exists.
  static Descriptor create(const std::filesystem::path& path);
  /// A file to write and read back, which goes when it is closed.
  static Descriptor scratch();
  /// A file that leaves nothing behind until `give_name`, however the process ends. Only Linux has them.
  static Descriptor nameless_in(const std::filesystem::path& folder);
  bool give_name(const std::filesystem::path& path) const;

  explicit operator bool() const { return native_ != kNone; }
  intptr_t native() const { return native_; }

  /// None unless it is a regular file.
  std::optional<int64_t> size() const;
  /// The count of bytes read, which may be few: 0 at the end, and -1 on failure. Threads may call it at once.
  int64_t read(int64_t offset, std::span<std::byte> out) const;
  /// The same for a pipe.
  int64_t read_next(std::span<std::byte> out) const;
  /// Writes all of `bytes`.
  bool write(int64_t offset, std::string_view bytes) const;
  bool clear() const;
  /// Waits for the disk.
  bool sync() const;

  enum class Lock { taken, busy, failed };
  /// The lock that Python's `filelock` takes. It lasts until the file is closed.
  Lock try_lock() const;

 private:
  static constexpr intptr_t kNone = -1;
  static constexpr size_t kLargestTransfer = 1 << 30;  // some systems refuse 2 GiB

  intptr_t native_ = kNone;
};

}  // namespace inferrel
