#pragma once

#include "core/backend.h"
#include "core/side_stream.h"

namespace halfcore::cuda {

std::unique_ptr<Backend> createBackend(int ordinal, Host& host, bool simulated);
std::unique_ptr<SideStream> createSideStream(Backend& backend);

}  // namespace halfcore::cuda
