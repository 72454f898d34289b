#pragma once

#include <cstdint>
#include <functional>
#include <string>

#include "loading/hub/http.h"
#include "loading/hub/partial_file.h"
#include "loading/hub/revision.h"

namespace inferrel::hub {

/// One repository on the hub. Its functions throw NetworkError when the hub cannot be reached.
class Remote {
 public:
  explicit Remote(std::string repository);

  /// The head of the main branch.
  Revision latest() const;

  /// Fills `target` from where it stands, and resumes when the transfer breaks. Reports the size as it grows.
  void download(const std::string& commit, const std::string& path, PartialFile& target,
                const std::function<void(int64_t)>& progress) const;

 private:
  /// Follows redirects, and fails unless the last reply succeeded.
  Reply get(Url url, Headers headers, const BodySink& sink) const;
  [[noreturn]] void explain(const Url& url, int status) const;

  std::string repository_;
  Url endpoint_;
  std::string token_;
};

}  // namespace inferrel::hub
