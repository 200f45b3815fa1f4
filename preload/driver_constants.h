// The values of the driver's enums that our questions use. A test holds them against its header.
#pragma once

namespace whyoom::driver {

constexpr int kRelaxedCapture = 2;
constexpr int kDeviceOfPointer = 9;
constexpr int kPoolReserved = 5;
constexpr int kPoolUsed = 7;
constexpr int kGraphsReserved = 2;

}  // namespace whyoom::driver
