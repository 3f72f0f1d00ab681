#pragma once

#include "core/backend.h"

namespace halfcore::cuda {

std::unique_ptr<Backend> createBackend(int ordinal, Host& host, bool simulated);

}  // namespace halfcore::cuda
