#pragma once

#include <string>

namespace halfcore {

// Compiles CUDA C++ with the NVRTC at `library`, a path or a name for dlopen, for a card of that compute capability (90
// for sm_90). Throws with the compiler's log, whose lines start with `fileName`.
std::string compileToPtx(const std::string& library, const std::string& fileName, const std::string& source,
                         int capability);

}  // namespace halfcore
