// inferrel._core: the C++ interface as it is, but for the GIL and signals. The package's Python files give it its
// manners.

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include <chrono>
#include <inferrel/inferrel.hpp>
#include <thread>

namespace inferrel {
namespace {

namespace nb = nanobind;
namespace fs = std::filesystem;
using Floats = nb::ndarray<const float, nb::c_contig, nb::device::cpu>;
using Rows = nb::ndarray<nb::numpy, float, nb::ndim<2>>;

unsigned long main_thread = 0;

nb::object text_of(std::string_view bytes) {
  return nb::steal(PyUnicode_DecodeUTF8(bytes.data(), static_cast<Py_ssize_t>(bytes.size()), "replace"));
}

/// Stops the call once a signal's handler has raised, and leaves that exception set.
int watch(void* /*user*/, const char* task, int64_t done, int64_t total) {
  const nb::gil_scoped_acquire gil;
  if (PyErr_Occurred() || PyErr_CheckSignals() != 0) return 1;
  try {
    if (task) nb::module_::import_("inferrel._progress").attr("show")(text_of(task), done, total);
  } catch (nb::python_error& error) {
    error.restore();
    return 1;
  }
  return 0;
}

/// Lets other threads run, and on the thread that gets signals, watches for them.
class Released {
 public:
  Released() : state_(PyEval_SaveThread()) {
    if (PyThread_get_thread_ident() == main_thread) inferrel_watch(watch, nullptr);
  }
  Released(const Released&) = delete;
  Released& operator=(const Released&) = delete;

  ~Released() { take_back(); }

 private:
  void take_back() try { PyEval_RestoreThread(state_); } catch (...) {
    // Python ends a daemon thread here while it shuts down, by an unwinding that would abort the process.
    while (true) std::this_thread::sleep_for(std::chrono::hours(1));
  }

  PyThreadState* state_;
};

auto released(const auto& work) {
  const Released scope;
  return work();
}

void translate(const std::exception_ptr& thrown, void* /*payload*/) try {
  std::rethrow_exception(thrown);
} catch (const Error& error) {
  if (error.status == INFERREL_INTERRUPTED && PyErr_Occurred()) return;
  const char* type = error.status == INFERREL_PROMPT_TOO_LONG ? "PromptTooLongError"
                     : error.status == INFERREL_OUT_OF_MEMORY ? "OutOfMemoryError"
                                                              : "Error";
  const nb::object kind = nb::module_::import_("inferrel._errors").attr(type);
  PyErr_SetObject(kind.ptr(), text_of(error.what()).ptr());
}

/// A text, a pair of a float32 array and its sample rate, or a path. The caller keeps it alive.
Input input_of(nb::handle item) {
  if (nb::isinstance<nb::str>(item)) {
    Py_ssize_t size = 0;
    const char* text = PyUnicode_AsUTF8AndSize(item.ptr(), &size);
    if (!text) throw nb::python_error();
    return std::string_view(text, size);
  }
  if (!nb::isinstance<nb::tuple>(item)) return nb::cast<fs::path>(item);
  const auto values = nb::cast<Floats>(item[0], false);
  return {{values.data(), values.size()}, nb::cast<int64_t>(item[1])};
}

std::vector<Input> inputs_of(const nb::list& items) {
  std::vector<Input> inputs;
  inputs.reserve(items.size());
  for (const nb::handle item : items) inputs.push_back(input_of(item));
  return inputs;
}

/// Names need not be UTF-8, as files' are not always.
std::vector<std::string> names_of(const std::vector<nb::bytes>& names) {
  std::vector<std::string> result;
  result.reserve(names.size());
  for (const nb::bytes& name : names) result.emplace_back(name.c_str(), name.size());
  return result;
}

nb::dict describe(const Model& model) {
  const inferrel_model_info& info = model.describe();
  nb::list capabilities;
  for (const auto& [bit, name] : {std::pair{INFERREL_CAN_GENERATE, "generate"},
                                  {INFERREL_CAN_CHAT, "chat"},
                                  {INFERREL_CAN_EMBED_TEXT, "embed_text"},
                                  {INFERREL_CAN_EMBED_AUDIO, "embed_audio"},
                                  {INFERREL_CAN_RERANK, "rerank"}}) {
    if ((info.capabilities & bit) != 0) capabilities.append(name);
  }
  nb::dict fields;
  fields["architecture"] = info.architecture;
  fields["capabilities"] = capabilities;
  fields["context_length"] = info.context_length;
  fields["vocabulary"] = info.vocabulary;
  fields["width"] = info.width;
  fields["sample_rate"] = info.sample_rate;
  fields["noncommercial_licence"] = text_of(info.noncommercial_licence);
  return fields;
}

Rows embed(const Model& model, const nb::list& items, const std::string& options) {
  const std::vector<Input> inputs = inputs_of(items);
  auto* values = new std::vector<float>(released([&] { return model.embed(inputs, Json{options}); }));
  const nb::capsule owner(values, [](void* kept) noexcept { delete static_cast<std::vector<float>*>(kept); });
  return {values->data(), {inputs.size(), static_cast<size_t>(model.describe().width)}, owner};
}

nb::list rerank(const Model& model, nb::handle query, const nb::list& items) {
  const Input question = input_of(query);
  const std::vector<Input> documents = inputs_of(items);
  nb::list scores;
  for (const auto& [index, score, logit] : released([&] { return model.rerank(question, documents); })) {
    scores.append(nb::make_tuple(index, score, logit));
  }
  return scores;
}

nb::dict whole_reply(Stream& stream) {
  const Reply reply = released([&] { return stream.wait(); });
  nb::list calls;
  for (const auto& [id, name, arguments] : reply.tool_calls) calls.append(nb::make_tuple(id, name, arguments));
  nb::dict fields;
  fields["text"] = reply.text;
  fields["reasoning"] = reply.reasoning;
  fields["tool_calls"] = calls;
  fields["tokens"] = reply.tokens;
  fields["logprobs"] = reply.logprobs;
  fields["finish_reason"] = reply.finish_reason;
  fields["prompt_tokens"] = reply.prompt_tokens;
  fields["cached_tokens"] = reply.cached_tokens;
  fields["prompt_seconds"] = reply.prompt_seconds;
  fields["generation_seconds"] = reply.generation_seconds;
  return fields;
}

std::optional<std::pair<int, std::string>> next_piece(Stream& stream) {
  std::optional<Piece> piece = released([&] { return stream.next(); });
  if (!piece) return std::nullopt;
  return std::pair<int, std::string>(piece->kind, std::move(piece->text));
}

nb::list search(Index& index, nb::handle query, size_t wanted) {
  const Input question = input_of(query);
  nb::list hits;
  for (const auto& [name, score, start, end] : released([&] { return index.search(question, wanted); })) {
    hits.append(nb::make_tuple(nb::bytes(name.data(), name.size()), score, start, end));
  }
  return hits;
}

void bind_model(nb::module_& module) {
  nb::class_<Stream>(module, "Stream").def("next", next_piece).def("wait", whole_reply).def("cancel", &Stream::cancel);

  nb::class_<Model>(module, "Model")
      .def("__init__", [](Model* self, const fs::path& name,
                          const std::string& options) { released([&] { new (self) Model(name, Json{options}); }); })
      .def("describe", describe)
      .def("tokenize",
           [](const Model& model, std::string_view text, bool add_special, bool parse_special) {
             const unsigned flags =
                 (add_special ? 0 : INFERREL_NO_FRAME) | (parse_special ? INFERREL_PARSE_SPECIAL : 0);
             return released([&] { return model.tokenize(text, flags); });
           })
      .def("detokenize",
           [](const Model& model, const std::vector<int32_t>& tokens) {
             return text_of(released([&] { return model.detokenize(tokens); }));
           })
      .def("generate",
           [](const Model& model, const std::string& request) {
             return released([&] { return model.generate(std::nullopt, Json{request}); });
           })
      .def("chat", [](const Model& model,
                      const std::string& request) { return released([&] { return model.chat({}, Json{request}); }); })
      .def("embed", embed)
      .def("rerank", rerank)
      .def("index_records", [](const Model& model, const fs::path& folder, const std::vector<std::string>& names) {
        return released([&] { return model.index_records(folder, names); });
      });
}

void bind_index(nb::module_& module) {
  nb::class_<Index>(module, "Index")
      .def(
          "__init__",
          [](Index* self, const fs::path& path, const Model* model, bool create) {
            released([&] { new (self) Index(path, model, {{"create", create}}); });
          },
          nb::arg(), nb::arg().none(), nb::arg())
      .def("update",
           [](Index& index, const fs::path& folder, const std::string& options) {
             return released([&] { return index.update(folder, Json{options}).text; });
           })
      .def("add",
           [](Index& index, const std::vector<nb::bytes>& names, const Floats& vectors) {
             released([&, texts = names_of(names)] { index.add(texts, {vectors.data(), vectors.size()}); });
           })
      .def("remove",
           [](Index& index, const std::vector<nb::bytes>& names) {
             released([&, texts = names_of(names)] { index.remove(texts); });
           })
      .def("search", search);
}

}  // namespace
}  // namespace inferrel

NB_MODULE(_core, module) {  // NOLINT(performance-unnecessary-value-param)
  using namespace inferrel;
  // Daemon threads may hold models to the end.
  nb::set_leak_warnings(false);
  nb::register_exception_translator(translate);
  main_thread = nb::cast<unsigned long>(nb::module_::import_("threading").attr("main_thread")().attr("ident"));
  module.def("version", inferrel_version);
  module.def("architectures", [] {
    nb::list names;
    while (const char* name = inferrel_architecture(names.size())) names.append(name);
    return names;
  });
  module.def("after_fork", [] {
    main_thread = PyThread_get_thread_ident();
    inferrel_after_fork();
  });
  bind_model(module);
  bind_index(module);
}
