// The Python functions of TensorFlow and Keras that tell what an operator is for.
#pragma once

#include "preload/python/stack.h"

namespace whyoom::tensorflow {

// The first three say only whose code it is.
enum Mark : python::Mark {
  kUser,
  kInstalled,
  kTensorFlow,
  kLayerCall,
  kVariable,
  kKerasVariable,
  kOptimizerStep,
  kOptimizerSlot,
  kOptimizerOther,
  kCommunication,
  kTapeOperator,  // the gradient of one operator
  kTape,
  kGraphGradients,
};

python::Mark mark_of(std::string_view file, std::string_view function);

}  // namespace whyoom::tensorflow
