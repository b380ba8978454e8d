#include "codegen/driver/bundle_update.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <cstring>
#include <functional>
#include <optional>
#include <set>

#include "codegen/driver/manifest.h"
#include "codegen/support/error.h"

namespace ingot {
namespace {

namespace fs = std::filesystem;

constexpr const char* kStaging = ".ingot-staging";
// Lists Ingot's files while they move, so that the next update can tidy up after a process that was killed outright.
constexpr const char* kJournal = ".ingot-moving";

using Move = std::pair<Path, Path>;

// Keeps Ctrl-C and the like waiting while it lives.
class SignalsHeld {
 public:
  SignalsHeld() {
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &before_);
  }
  SignalsHeld(const SignalsHeld&) = delete;
  SignalsHeld& operator=(const SignalsHeld&) = delete;
  ~SignalsHeld() { pthread_sigmask(SIG_SETMASK, &before_, nullptr); }

 private:
  sigset_t before_{};
};

bool is_present(const Path& path) { return fs::exists(fs::symlink_status(path)); }

bool is_file_within(const Path& folder, const Path& file) {
  return file.is_relative() && std::ranges::count(file, "..") == 0 && is_present(folder / file) &&
         !fs::is_directory(fs::symlink_status(folder / file));
}

std::set<std::string> files_owned_in(const Path& folder) {
  std::vector<std::string> listed;
  if (fs::exists(folder / kJournal)) {
    listed = split(read_file(folder / kJournal), '\0');
  } else if (fs::exists(folder / kManifestFile)) {
    const Json files = read_manifest(folder).value("files", Json());
    require(files.is_array() && std::all_of(files.begin(), files.end(), std::mem_fn(&Json::is_string)),
            "{} does not list the bundle's files; remove the bundle", (folder / kManifestFile).string());
    listed = files.get<std::vector<std::string>>();
    listed.emplace_back(kManifestFile);
  }
  std::erase_if(listed, [&](const std::string& file) { return !is_file_within(folder, file); });
  return {listed.begin(), listed.end()};
}

// Makes all the moves, or undoes those made and gives the reason.
std::optional<std::string> move_all(const std::vector<Move>& moves) {
  for (size_t done = 0; done < moves.size(); ++done) {
    const auto& [from, to] = moves[done];
    std::error_code error;
    fs::create_directories(to.parent_path(), error);
    if (!error) fs::rename(from, to, error);
    if (!error) continue;
    std::string reason = fmt::format("cannot move {} to {}: {}", from.string(), to.string(), error.message());
    while (done-- > 0) fs::rename(moves[done].second, moves[done].first, error);
    return reason;
  }
  return std::nullopt;
}

}  // namespace

BundleUpdate::BundleUpdate(const Path& folder)
    : folder_(fs::absolute(folder)), staged_(folder_ / kStaging / "new"), is_new_(!fs::exists(folder_)) {
  require(is_new_ || fs::is_directory(folder_), "{} is not a folder", folder.string());
  std::error_code error;
  fs::create_directories(folder_, error);
  require(!error, "cannot create {}: {}", folder.string(), error.message());
  lock_ = open(folder_.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  if (lock_ < 0) fail("cannot open {}: {}", folder.string(), std::strerror(errno));
  // Some file systems have no locks; an update still works there.
  flock(lock_, LOCK_EX);
  fs::remove_all(folder_ / kStaging, error);
}

BundleUpdate::~BundleUpdate() {
  std::error_code ignored;
  fs::remove_all(folder_ / kStaging, ignored);
  if (is_new_) rmdir(folder_.c_str());
  close(lock_);
}

std::vector<std::string> BundleUpdate::staged_files() const {
  std::vector<std::string> files;
  for (const auto& entry : fs::recursive_directory_iterator(staged_)) {
    if (entry.is_regular_file()) files.push_back(entry.path().lexically_relative(staged_).string());
  }
  std::ranges::sort(files);
  return files;
}

// All old files leave before any new one arrives, so nothing can load one bundle's library with another's weights.
void BundleUpdate::commit() {
  std::set<std::string> owned = files_owned_in(folder_);
  std::vector<Move> moves;
  for (const std::string& file : owned) moves.emplace_back(folder_ / file, folder_ / kStaging / "old" / file);
  for (const std::string& file : staged_files()) {
    require(!owned.insert(file).second || !is_present(folder_ / file),
            "{} exists and was not written by Ingot; remove it or choose another folder", (folder_ / file).string());
    moves.emplace_back(staged_ / file, folder_ / file);
  }
  const SignalsHeld held;
  const bool was_whole = !fs::exists(folder_ / kJournal);
  write_file_atomically(folder_ / kJournal, join(owned, std::string(1, '\0')));
  const std::optional<std::string> failure = move_all(moves);
  if (!failure || was_whole) fs::remove(folder_ / kJournal);
  if (failure) fail("{}", *failure);
}

}  // namespace ingot
