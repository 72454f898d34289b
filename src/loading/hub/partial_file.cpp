#include "loading/hub/partial_file.h"

#include <openssl/evp.h>

#include <array>
#include <utility>

#include "base/error.h"
#include "base/file.h"
#include "base/pages.h"
#include "base/strings.h"

namespace inferrel::hub {

PartialFile::PartialFile(std::filesystem::path path, FileInfo expected)
    : path_(std::move(path)),
      expected_(std::move(expected)),
      file_(Descriptor::for_writing(path_)),
      digest_(EVP_MD_CTX_new(), EVP_MD_CTX_free) {
  check_written(static_cast<bool>(file_));
  restart_digest();
  const File earlier(path_);
  while (size_ < earlier.size()) {
    const std::string piece = earlier.read_up_to(size_, 1 << 20);
    EVP_DigestUpdate(digest_.get(), piece.data(), piece.size());
    size_ += std::ssize(piece);
  }
  const uintmax_t available = std::filesystem::space(path_).available;
  if (std::cmp_greater(expected_.size - size_, available)) {
    fail("the download needs {} more in {}, and {} is free; make room, or set HF_HUB_CACHE",
         format_bytes(expected_.size - size_), path_.parent_path().string(),
         format_bytes(static_cast<int64_t>(available)));
  }
}

void PartialFile::clear() {
  check_written(file_.clear());
  size_ = 0;
  restart_digest();
}

void PartialFile::append(std::string_view bytes) {
  if (std::ssize(bytes) > expected_.size - size_) {
    clear();
    fail("the server sent more than the {} bytes of {}; check HF_ENDPOINT and the proxy", expected_.size,
         path_.string());
  }
  check_written(file_.write(size_, bytes));
  EVP_DigestUpdate(digest_.get(), bytes.data(), bytes.size());
  size_ += std::ssize(bytes);
}

bool PartialFile::finish(const std::filesystem::path& destination) {
  std::array<unsigned char, EVP_MAX_MD_SIZE> digest{};
  unsigned length = 0;
  EVP_DigestFinal_ex(digest_.get(), digest.data(), &length);
  if (to_hex(std::as_bytes(std::span(digest).first(length))) != expected_.checksum()) {
    clear();
    return false;
  }
  // Else a power cut could leave the final name on a file with holes.
  check_written(file_.sync());
  std::filesystem::rename(path_, destination);
  return true;
}

void PartialFile::restart_digest() {
  const bool is_git_blob = expected_.sha256.empty();
  if (!digest_ || EVP_DigestInit_ex(digest_.get(), is_git_blob ? EVP_sha1() : EVP_sha256(), nullptr) != 1) {
    fail("OpenSSL cannot compute checksums; check its configuration");
  }
  const std::string prefix = is_git_blob ? str("blob {}{}", expected_.size, '\0') : "";
  EVP_DigestUpdate(digest_.get(), prefix.data(), prefix.size());
}

void PartialFile::check_written(bool succeeded) const {
  if (!succeeded) fail("cannot write {}: {}; correct that, or set HF_HUB_CACHE", path_.string(), last_system_error());
}

}  // namespace inferrel::hub
