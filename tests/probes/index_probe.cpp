// Reaches the index as a library, with vectors computed elsewhere. They come as raw F32 on standard input.
//
//   index_probe put INDEX WIDTH WINDOWS    adds items named 0, 1, ..., each of WINDOWS windows of 10 seconds
//   index_probe search INDEX COUNT         prints the seconds taken to open it, then a line for each query

#include <chrono>
#include <iostream>

#include "base/error.h"
#include "index/index.h"

namespace inferrel {
namespace {

using Clock = std::chrono::steady_clock;

double seconds_since(Clock::time_point start) { return std::chrono::duration<double>(Clock::now() - start).count(); }

bool read(std::vector<float>& values) {
  return std::fread(values.data(), sizeof(float), values.size(), stdin) == values.size();
}

void put(const char* path, int64_t width, int windows) {
  Index index(path, Index::Access::create);
  index.declare({"probe", width});
  Item item{.windows = std::vector<float>(width * windows)};
  for (int window = 0; window < windows; ++window) item.places.push_back({10.0 * window, 10.0 * window + 10});
  std::vector<Item> items;
  for (int64_t number = 0; read(item.windows); ++number) {
    item.name = std::to_string(number);
    items.push_back(item);
    if (items.size() * windows < 20000) continue;
    index.put(items);
    items.clear();
  }
  index.put(items);
}

void search(const char* path, size_t count) {
  Clock::time_point start = Clock::now();
  Index index(path);
  index.load();
  std::cout << seconds_since(start) << '\n';
  for (std::vector<float> query(index.settings().width); read(query);) {
    start = Clock::now();
    const std::vector<Hit> hits = index.search(query, count);
    std::cout << seconds_since(start);
    for (const Hit& hit : hits) std::cout << ' ' << hit.name;
    std::cout << '\n';
  }
}

}  // namespace
}  // namespace inferrel

int main(int argc, char** argv) try {
  if (argc == 5 && std::string_view(argv[1]) == "put") {
    inferrel::put(argv[2], std::stoi(argv[3]), std::stoi(argv[4]));
  } else if (argc == 4 && std::string_view(argv[1]) == "search") {
    inferrel::search(argv[2], std::stoi(argv[3]));
  } else {
    inferrel::fail("usage: index_probe put INDEX WIDTH WINDOWS | search INDEX COUNT");
  }
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
