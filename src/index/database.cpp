#include "index/database.h"

#include <sqlite3.h>

#include <system_error>

#include "base/error.h"

namespace inferrel {

Database::Database(const std::filesystem::path& path, bool create)
    : name_(path.string()), handle_(nullptr, sqlite3_close_v2) {
  constexpr int kPatienceMs = 60'000;
  // Even a reader writes if it may, to undo the half transaction of a writer that was killed. The path is absolute
  // because SQLite gives names such as ":memory:" and "file:x" a meaning.
  sqlite3* handle = nullptr;
  const int status = sqlite3_open_v2(std::filesystem::absolute(path).string().c_str(), &handle,
                                     SQLITE_OPEN_READWRITE | (create ? SQLITE_OPEN_CREATE : 0), nullptr);
  handle_.reset(handle);
  check(status);
  sqlite3_busy_timeout(handle, kPatienceMs);
}

void Database::check(int status) const {
  switch (status) {
    case SQLITE_OK:
    case SQLITE_ROW:
    case SQLITE_DONE: return;
    case SQLITE_NOMEM: throw std::bad_alloc();
    case SQLITE_NOTADB: fail("{} is not an index; name another file", name_);
    case SQLITE_BUSY: fail("the index {} is locked by another program; try again when that has finished", name_);
    case SQLITE_CANTOPEN:
    case SQLITE_READONLY: fail("cannot open or write the index {}; check the path, or keep the index elsewhere", name_);
    case SQLITE_FULL:
      fail("the disk that holds {} is full; make room and run again, as what was stored is kept", name_);
    case SQLITE_IOERR:
      fail("cannot read or write {}: {}; check its disk and run again, as what was stored is kept", name_,
           std::generic_category().message(sqlite3_system_errno(handle_.get())));
    default: fail("the index {} is damaged ({}); delete it and index again", name_, sqlite3_errmsg(handle_.get()));
  }
}

void Database::execute(const std::string& sql) {
  check(sqlite3_exec(handle_.get(), sql.c_str(), nullptr, nullptr, nullptr));
}

int64_t Database::integer(const char* sql) {
  Statement query(*this, sql);
  return query.step() ? query.integer(0) : 0;
}

Statement::Statement(Database& database, const char* sql) : database_(database), handle_(nullptr, sqlite3_finalize) {
  sqlite3_stmt* handle = nullptr;
  database.check(sqlite3_prepare_v2(database.handle_.get(), sql, -1, &handle, nullptr));
  handle_.reset(handle);
}

bool Statement::step() {
  const int status = sqlite3_step(handle_.get());
  database_.check(status);
  return status == SQLITE_ROW;
}

int64_t Statement::integer(int column) const { return sqlite3_column_int64(handle_.get(), column); }
double Statement::number(int column) const { return sqlite3_column_double(handle_.get(), column); }

std::string_view Statement::bytes(int column) const {
  const auto* data = static_cast<const char*>(sqlite3_column_blob(handle_.get(), column));
  return {data, static_cast<size_t>(sqlite3_column_bytes(handle_.get(), column))};
}

void Statement::reset() { sqlite3_reset(handle_.get()); }
void Statement::bind(int place, int64_t value) { database_.check(sqlite3_bind_int64(handle_.get(), place, value)); }
void Statement::bind(int place, double value) { database_.check(sqlite3_bind_double(handle_.get(), place, value)); }

void Statement::bind(int place, std::string_view value) {
  // A null pointer would be NULL.
  const char* data = value.empty() ? "" : value.data();
  database_.check(sqlite3_bind_blob64(handle_.get(), place, data, value.size(), SQLITE_TRANSIENT));
}

Transaction::Transaction(Database& database, Kind kind) : database_(database) {
  database.execute(kind == writing ? "BEGIN IMMEDIATE" : "BEGIN");
}

Transaction::~Transaction() {
  sqlite3* handle = database_.handle_.get();
  if (sqlite3_get_autocommit(handle) == 0) sqlite3_exec(handle, "ROLLBACK", nullptr, nullptr, nullptr);
}

}  // namespace inferrel
