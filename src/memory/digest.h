#pragma once

#include <array>
#include <memory>
#include <span>
#include <string>
#include <string_view>

struct evp_md_ctx_st;  // NOLINT(readability-identifier-naming): OpenSSL's

namespace inferrel {

using Digest = std::array<unsigned char, 32>;

std::string to_hex(const Digest& digest);

/// SHA-256 of a list of pieces. Where they are cut counts too.
class Hasher {
 public:
  Hasher();

  Hasher& add(std::string_view bytes);
  template <class T>
  Hasher& add_values(std::span<const T> values) {
    return add({reinterpret_cast<const char*>(values.data()), values.size_bytes()});
  }
  Digest finish();

 private:
  std::unique_ptr<evp_md_ctx_st, void (*)(evp_md_ctx_st*)> state_;
};

}  // namespace inferrel
