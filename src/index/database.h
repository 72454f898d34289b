#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <span>
#include <string>
#include <string_view>

struct sqlite3;
struct sqlite3_stmt;

namespace inferrel {

/// An SQLite file. A failure is an Error that names it.
class Database {
 public:
  Database(const std::filesystem::path& path, bool create);

  const std::string& name() const { return name_; }
  /// Statements without parameters or results.
  void execute(const std::string& sql);
  /// The first value of a query's first row.
  int64_t integer(const char* sql);

 private:
  friend class Statement;
  friend class Transaction;

  void check(int status) const;

  std::string name_;
  std::unique_ptr<sqlite3, int (*)(sqlite3*)> handle_;
};

/// Strings are bound as blobs, so a name need not be UTF-8.
class Statement {
 public:
  Statement(Database& database, const char* sql);

  /// Starts again with these parameters.
  Statement& with(const auto&... values) {
    reset();
    int place = 0;
    (bind(++place, values), ...);
    return *this;
  }
  /// Whether there is another row.
  bool step();

  int64_t integer(int column) const;
  double number(int column) const;
  /// Lasts until the next step.
  std::string_view bytes(int column) const;

 private:
  void reset();
  void bind(int place, int64_t value);
  void bind(int place, double value);
  void bind(int place, std::string_view value);

  Database& database_;
  std::unique_ptr<sqlite3_stmt, int (*)(sqlite3_stmt*)> handle_;
};

/// Rolled back unless it is committed. A reader sees one state of the file throughout.
class Transaction {
 public:
  enum Kind { reading, writing };

  Transaction(Database& database, Kind kind);
  Transaction(const Transaction&) = delete;
  Transaction& operator=(const Transaction&) = delete;
  ~Transaction();

  void commit() { database_.execute("COMMIT"); }

 private:
  Database& database_;
};

template <class Values>
std::string_view bytes_of(const Values& values) {
  return {reinterpret_cast<const char*>(values.data()), std::span(values).size_bytes()};
}

}  // namespace inferrel
