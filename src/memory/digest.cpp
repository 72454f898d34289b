#include "memory/digest.h"

#include <openssl/evp.h>

#include "base/error.h"
#include "base/strings.h"

namespace inferrel {

std::string to_hex(const Digest& digest) { return to_hex(std::as_bytes(std::span(digest))); }

Hasher::Hasher() : state_(EVP_MD_CTX_new(), EVP_MD_CTX_free) {
  if (!state_ || EVP_DigestInit_ex(state_.get(), EVP_sha256(), nullptr) != 1) fail("OpenSSL has no SHA-256");
}

Hasher& Hasher::add(std::string_view bytes) {
  const uint64_t size = bytes.size();
  EVP_DigestUpdate(state_.get(), &size, sizeof(size));
  EVP_DigestUpdate(state_.get(), bytes.data(), bytes.size());
  return *this;
}

Digest Hasher::finish() {
  Digest digest{};
  EVP_DigestFinal_ex(state_.get(), digest.data(), nullptr);
  return digest;
}

}  // namespace inferrel
