#pragma once

#include <gtest/gtest.h>
#include <unistd.h>

#include <fstream>
#include <sstream>

#include "journal/reader.h"
#include "journal/writer.h"

namespace whyoom::journal {

// A writer on a temporary file.
class ScratchWriter : public Writer {
 public:
  ScratchWriter() {
    static int count = 0;
    EXPECT_TRUE(create(testing::TempDir() + "whyoom-test-" + std::to_string(getpid()) + "-" +
                       std::to_string(++count)));
  }
  ScratchWriter(const ScratchWriter&) = delete;
  ScratchWriter& operator=(const ScratchWriter&) = delete;
  ~ScratchWriter() { unlink(path().c_str()); }

  std::string contents() const {
    std::ostringstream bytes;
    bytes << std::ifstream(path(), std::ios::binary).rdbuf();
    return bytes.str();
  }
};

}  // namespace whyoom::journal
