#include "preload/placement.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <climits>
#include <cstring>

#include "journal/copy.h"
#include "journal/file_systems.h"
#include "preload/launch.h"
#include "preload/message.h"

namespace whyoom {
namespace {

using journal::is_local;

// Whether the path goes through a link that another user put in a folder that anyone can write to.
bool is_redirected(const std::string& path) {
  for (size_t end = 0; end != std::string::npos;) {
    end = path.find('/', end + 1);
    const std::string part = path.substr(0, end);
    struct stat link {};
    struct stat parent {};
    if (lstat(part.c_str(), &link) == 0 && S_ISLNK(link.st_mode) && link.st_uid != geteuid() &&
        link.st_uid != 0 &&
        stat((part.substr(0, part.rfind('/') + 1) + ".").c_str(), &parent) == 0 &&
        (parent.st_mode & S_IWOTH) != 0 && parent.st_uid != link.st_uid)
      return true;
  }
  return false;
}

void make_folders(const std::string& folder) {
  if (is_redirected(folder)) return;
  for (size_t end = 0; end != std::string::npos;) {
    end = folder.find('/', end + 1);
    mkdir(folder.substr(0, end).c_str(), 0777);
  }
}

// Empty, with errno set, if there is no such folder.
std::string absolute(const char* folder) {
  if (is_redirected(folder)) {
    errno = EACCES;
    return "";
  }
  char path[PATH_MAX];
  return realpath(folder, path) != nullptr ? path : "";
}

std::array<const char*, 4> temporary_folders() {
  return {variable("WHYOOM_LOCAL_DIR"), variable("TMPDIR"), "/tmp", "/dev/shm"};
}

// Takes the first name that `create` finds free: a pid can come round again, and exec keeps it.
template <typename Create>
bool create_in(const std::string& folder, Create create) {
  const std::string host = host_name();
  const std::string job = own_launch().job;
  const int rank = own_rank();
  const std::string stem = folder + "/whyoom-" + (job.empty() ? "" : job + "-") +
                           host.substr(0, host.find_first_of("./")) + "-" +
                           (rank >= 0 ? "r" + std::to_string(rank) + "-" : "") +
                           std::to_string(getpid());
  for (int attempt = 1;; ++attempt) {
    const std::string suffix = attempt == 1 ? "" : "-" + std::to_string(attempt);
    if (create(stem + suffix + std::string(journal::kExtension))) return true;
    if (errno != EEXIST) return false;
  }
}

bool map_in(const std::string& folder, journal::Writer& writer) {
  return create_in(folder, [&](const std::string& path) { return writer.create(path); });
}

// In a folder that is this user's alone, so that a later job can find what a killed one left.
bool map_on_the_node(journal::Writer& writer) {
  return std::ranges::any_of(temporary_folders(), [&](const char* temporary) {
    const std::string parent = temporary != nullptr ? absolute(temporary) : "";
    if (parent.empty() || !is_local(parent)) return false;
    const std::string folder = parent + "/whyoom-live-" + std::to_string(geteuid());
    mkdir(folder.c_str(), S_IRWXU);
    struct stat status {};
    return lstat(folder.c_str(), &status) == 0 && S_ISDIR(status.st_mode) &&
           status.st_uid == geteuid() && (status.st_mode & (S_IWGRP | S_IWOTH)) == 0 &&
           map_in(folder, writer);
  });
}

// Sets errno on failure.
bool record_for(const char* chosen, journal::Writer& writer) {
  const std::string folder = absolute(chosen);
  if (folder.empty()) return false;
  if (variable("WHYOOM_LOCAL_DIR") == nullptr && is_local(folder)) return map_in(folder, writer);

  std::string destination;
  const bool has_name = create_in(folder, [&](const std::string& path) {
    errno = ENAMETOOLONG;
    if (path.size() >= sizeof(journal::Header::destination)) return false;
    const int file = open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, S_IRUSR | S_IWUSR);
    destination = path;
    return file >= 0 && close(file) == 0;
  });
  if (!has_name) return false;
  if (!map_on_the_node(writer)) {
    unlink(destination.c_str());
    errno = EREMOTE;
    return false;
  }
  destination.copy(writer.header().destination, destination.size());
  return true;
}

}  // namespace

bool create_recording(journal::Writer& writer) {
  const char* chosen = variable("WHYOOM_DIR");
  if (chosen != nullptr) make_folders(chosen);
  if (const char* local = variable("WHYOOM_LOCAL_DIR")) make_folders(local);
  if (record_for(chosen != nullptr ? chosen : ".", writer)) return true;
  const std::string problem =
      "cannot write to " +
      (chosen != nullptr ? std::string("WHYOOM_DIR ") + chosen : "the working directory") + " (" +
      std::strerror(errno) + ")";
  for (const char* temporary : temporary_folders()) {
    const std::string folder = temporary != nullptr ? absolute(temporary) : "";
    if (is_local(folder) && map_in(folder, writer)) {
      say("%s; recording in %s instead.", problem.c_str(), temporary);
      return true;
    }
  }
  say("%s, nor to a temporary folder. The job goes on unrecorded.", problem.c_str());
  return false;
}

void copy_to_destination(journal::Writer& writer) {
  char* destination = writer.header().destination;
  if (destination[0] == '\0' || journal::copy_out(writer.path().c_str(), destination)) return;
  say("cannot write %s (%s); recording in %s instead.", destination, std::strerror(errno),
      writer.path().c_str());
  unlink(destination);
  destination[0] = '\0';
}

}  // namespace whyoom
