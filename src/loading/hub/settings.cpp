#include "loading/hub/settings.h"

#include "base/environment.h"
#include "base/error.h"
#include "base/strings.h"
#include "base/text_file.h"

namespace inferrel::hub {
namespace {

namespace fs = std::filesystem;

/// Empty when no variable is set. A "~" reaches us unexpanded from service and container files.
fs::path path_variable(std::initializer_list<const char*> names) {
  const std::string value = environment(names);
  return value.starts_with("~/") ? home_folder() + value.substr(1) : value;
}

/// Empty for a user without a home folder.
fs::path hub_home() {
  if (fs::path home = path_variable({"HF_HOME"}); !home.empty()) return home;
  if (const fs::path cache = path_variable({"XDG_CACHE_HOME"}); !cache.empty()) return cache / "huggingface";
  const fs::path home = home_folder();
  return home.empty() ? home : home / ".cache/huggingface";
}

}  // namespace

fs::path cache_root() {
  if (fs::path root = path_variable({"HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE"}); !root.empty()) return root;
  if (hub_home().empty()) fail("there is no home folder to keep downloaded models in; set HF_HOME");
  return hub_home() / "hub";
}

Url endpoint() {
  const std::string chosen = environment({"HF_ENDPOINT"});
  Url url = Url::parse(chosen.empty() ? "https://huggingface.co" : chosen, "HF_ENDPOINT");
  if (!url.target.ends_with('/')) url.target += '/';
  return url;
}

std::string access_token() {
  const std::string token = environment({"HF_TOKEN", "HUGGING_FACE_HUB_TOKEN"});
  if (!token.empty()) return trimmed(token);
  fs::path file = path_variable({"HF_TOKEN_PATH"});
  if (file.empty() && !hub_home().empty()) file = hub_home() / "token";
  return fs::exists(file) ? trimmed(read_text_file(file)) : "";
}

bool is_offline() {
  const std::string value = ascii_lowercase(environment({"HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE"}));
  return value == "1" || value == "true" || value == "yes" || value == "on";
}

}  // namespace inferrel::hub
