// Keeping the host's threads for the length of a run.
#pragma once

#include <memory>

#include "ops/operation.h"

namespace fused_quant {

// `operation`, run inside one call of the host's Threads::run. Its own calls then cost a handoff
// between spinning threads and not a trip through the host's pool.
std::shared_ptr<const Operation> with_team(std::shared_ptr<const Operation> operation);

}  // namespace fused_quant
