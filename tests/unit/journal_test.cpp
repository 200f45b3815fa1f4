#include <rapidcheck.h>

#include <algorithm>
#include <map>
#include <random>
#include <set>

#include "journal/shape.h"
#include "tests/unit/scratch.h"

namespace whyoom::journal {
namespace {

using LiveSet = std::map<uint64_t, uint64_t>;  // address to bytes

// Seeded, unless the caller has chosen otherwise.
const int kSeeded = setenv("RC_PARAMS", "seed=1 max_size=600 max_success=150", 0);

LiveSet live_at(const Reader& reader, uint64_t clock, int device = 0) {
  LiveSet live;
  for (const Slot& slot : reader.slots()) {
    if (slot.device == device && slot.live_at(clock)) live[slot.address] += slot.bytes;
  }
  return live;
}

uint64_t total(const LiveSet& live) {
  uint64_t bytes = 0;
  for (const auto& entry : live) bytes += entry.second;
  return bytes;
}

// Applies each event to the journal and to a model that simply keeps copies.
struct History {
  void apply(uint32_t event) {
    const int device = static_cast<int>(event % 2);
    const uint64_t address = 1 + event / 2 % 97 * 2 + device;
    if (event % 23 == 0) {
      ooms[writer.add_oom(device, {.bytes = 1}, true)] = live[device];
    } else if (Slot* slot = writer.find_tensor(address)) {
      writer.remove(*slot);
      live[device].erase(address);
    } else {
      live[device][address] = 1 + event % 1000;
      writer.add(Kind::kTensor, device, address, live[device][address], {});
      if (total(live[device]) > total(peak[device])) peak[device] = live[device];
    }
  }

  bool journal_agrees() const {
    const Reader reader(writer.contents());
    bool agrees = reader.header().oom_count == ooms.size();
    for (const int device : {0, 1}) {
      const Device& row = reader.header().devices[device];
      agrees &= live_at(reader, kUnknown, device) == live[device];
      agrees &= live_at(reader, row.peaks[row.current_peak].clock, device) == peak[device];
    }
    for (const Oom& oom : reader.header().ooms) {
      if (oom.clock == 0) continue;
      agrees &=
          live_at(reader, oom.clock, static_cast<int>(oom.moment.device)) == ooms.at(oom.clock);
    }
    return agrees;
  }

  ScratchWriter writer;
  LiveSet live[2];
  LiveSet peak[2];
  std::map<uint64_t, LiveSet> ooms;
};

TEST(Journal, KeepsTheLiveSetThePeakAndEachFailure) {
  ASSERT_EQ(kSeeded, 0);
  EXPECT_TRUE(rc::check([](const std::vector<uint32_t>& events) {
    History history;
    for (const uint32_t event : events) history.apply(event);
    RC_ASSERT(history.journal_agrees());
  }));
}

TEST(Journal, FindsTheNewerTensorWhenAnAddressMovesToAnotherDevice) {
  for (const int first : {0, kMaxGpus - 1}) {
    ScratchWriter writer;
    const int second = kMaxGpus - 1 - first;
    const Slot* older = writer.add(Kind::kTensor, first, 512, 1, {});
    const Slot* newer = writer.add(Kind::kTensor, second, 512, 2, {});
    EXPECT_EQ(writer.find_tensor(512), newer);
    EXPECT_EQ(writer.find_tensor(first, 512), older);
    EXPECT_EQ(writer.find_tensor(1, 512), nullptr);
  }
}

TEST(Journal, DoesNotGrowWithTheLengthOfTheRun) {
  History history;
  std::mt19937 random(1);

  for (int i = 0; i < 200'000; ++i) history.apply(random());
  // 97 addresses, at each kept failure and at the peak and the end of two devices. Chunks double.
  const uint64_t needed = 97 * (kOomSlots + 4) * sizeof(Slot);
  EXPECT_LE(history.writer.header().file_bytes, kHeaderBytes + 2 * kTimelineChunk + 2 * needed);
  EXPECT_TRUE(history.journal_agrees());
}

TEST(Journal, ItsTimelineKeepsThePeaksAndTheFloorOfALongRun) {
  constexpr uint64_t kSteps = 20'000;
  constexpr uint64_t kSpikeAt = 7777;
  ScratchWriter writer;
  Tag activation{};
  activation.role = Role::kActivation;
  writer.set_role(*writer.add(Kind::kTensor, 0, 1, 500, activation), Role::kParameter);
  for (uint64_t step = 0; step < kSteps; ++step) {
    writer.add(Kind::kBlock, 0, 10 + step, 1, {});
    writer.remove(*writer.add(Kind::kTensor, 0, 2, step == kSpikeAt ? 90'000 : 1000, activation));
    writer.next_step();
  }
  const Reader reader(writer.contents());
  const std::vector<Sample>& samples = reader.samples();
  EXPECT_GT(samples.size(), 500U);
  EXPECT_TRUE(std::ranges::is_sorted(samples, {}, &Sample::step));
  EXPECT_EQ(std::ranges::max(samples, {}, &Sample::live).live(), 500 + 90'000 + kSpikeAt + 1);
  EXPECT_EQ(samples.back().step, kSteps - 1);
  size_t floors = 0;
  for (const Sample& sample : std::span(samples).subspan(1)) {
    ASSERT_EQ(sample.tensors[static_cast<size_t>(Role::kParameter)], 500U);
    ASSERT_EQ(sample.outside_pool, sample.step + 1);
    floors += sample.tensors[static_cast<size_t>(Role::kActivation)] == 0 ? 1 : 0;
  }
  EXPECT_NEAR(floors, samples.size() / 2.0, 1);
}

TEST(Journal, KeepsTheFirstAndLastFailuresAndCountsTheRest) {
  ScratchWriter writer;
  for (uint64_t bytes = 1; bytes <= 50; ++bytes) writer.add_oom(0, {.bytes = bytes}, true);
  writer.retract(*writer.find_oom(writer.add_oom(0, {.bytes = 99}, true)));
  std::set<uint64_t> kept;
  for (const Oom& oom : writer.header().ooms) {
    if (oom.clock != 0) kept.insert(oom.request.bytes);
  }
  EXPECT_EQ(kept, (std::set<uint64_t>{1, 2, 3, 4, 47, 48, 49, 50}));
  EXPECT_EQ(writer.header().oom_count, 50U);
}

TEST(Journal, WritesEachTextOnce) {
  ScratchWriter writer;
  std::vector<Id> ids(20'000);
  for (size_t i = 0; i < ids.size(); ++i) ids[i] = writer.text("name " + std::to_string(i));
  const Reader reader(writer.contents());
  for (size_t i = 0; i < ids.size(); ++i) {
    const std::string name = "name " + std::to_string(i);
    ASSERT_EQ(reader.text(ids[i]), name);
    ASSERT_EQ(writer.text_of(ids[i]), name);
    ASSERT_EQ(writer.text(name), ids[i]);
  }
}

TEST(Journal, KeepsShapesOfAnyRank) {
  ScratchWriter writer;
  for (const std::vector<int64_t>& shape : std::vector<std::vector<int64_t>>{
           {}, {0}, {127, 128}, {4, 128, 256, 256}, {INT64_MAX}, std::vector<int64_t>(40, 2)}) {
    Tag tag{};
    writer.set_shape(tag, shape);
    EXPECT_EQ(Reader(writer.contents()).shape(tag), shape);
  }
  EXPECT_EQ(Reader(writer.contents()).shape(Tag{}), std::nullopt);
}

TEST(Journal, SaysSoWhenItsFileIsGone) {
  ScratchWriter writer;
  unlink(writer.path().c_str());
  EXPECT_EQ(writer.add(Kind::kBlock, 0, 1, 1, {}), nullptr);
  EXPECT_EQ(writer.growth_error(), ENOENT);
  EXPECT_NE(writer.header().gaps, 0U);
}

}  // namespace
}  // namespace whyoom::journal
