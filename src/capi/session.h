#pragma once

#include "capi/boundary.h"
#include "index/identity.h"
#include "server/loaded_model.h"

namespace inferrel::capi {

/// A loaded model, shared by its handle and by the streams and indexes that use it.
class Session {
 public:
  Session(const std::string& name, const char* options);

  const server::LoadedModel& model() const { return *model_; }
  /// What holds where a request is silent.
  const server::ServerOptions& defaults() const { return defaults_; }
  const ModelRecipe& recipe() const { return recipe_; }
  const inferrel_model_info& info() const { return info_; }

  /// Lends the embedder of files to one caller at a time.
  auto with_file_embedder(const auto& work) {
    const std::scoped_lock lock(files_mutex_);
    if (!files_) files_ = make_file_embedder();
    return work(*files_);
  }

 private:
  void describe();
  std::unique_ptr<FileEmbedder> make_file_embedder() const;

  server::ServerOptions defaults_;
  ModelRecipe recipe_;
  std::unique_ptr<server::LoadedModel> model_;
  std::string licence_;
  inferrel_model_info info_{};
  std::mutex files_mutex_;
  std::unique_ptr<FileEmbedder> files_;
};

}  // namespace inferrel::capi

struct inferrel_model : inferrel::capi::Handle {  // NOLINT(readability-identifier-naming)
  std::shared_ptr<inferrel::capi::Session> session;
};
