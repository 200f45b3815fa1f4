#include "preload/scope.h"

#include <unwind.h>

namespace whyoom {
constinit thread_local Scopes thread_scopes;
}

// The job's unwinder calls this as an exception passes a call in scope.S. A C++ destructor
// would hand that unwinder's state to our private one, and the two need not agree.
extern "C" _Unwind_Reason_Code whyoom_leave_scope(int /*version*/, _Unwind_Action actions) {
  if ((actions & _UA_CLEANUP_PHASE) != 0 && whyoom::thread_scopes.innermost != nullptr) {
    whyoom::leave(*whyoom::thread_scopes.innermost);
  }
  return _URC_CONTINUE_UNWIND;
}
