// CUPTI's activity interface, so that profilers start. They get no records.
#include "sim/stubs.h"

SIM_NO_OP(cuptiActivityRegisterCallbacks)
SIM_NO_OP(cuptiActivityEnable)
SIM_NO_OP(cuptiActivityDisable)
SIM_NO_OP(cuptiActivityFlushAll)
SIM_NO_OP(cuptiActivitySetAttribute)
SIM_NO_OP(cuptiActivityPushExternalCorrelationId)
SIM_NO_OP(cuptiActivityPopExternalCorrelationId)
SIM_NO_OP(cuptiActivityRegisterTimestampCallback)
