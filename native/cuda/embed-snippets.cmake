# Writes OUTPUT, a source file that holds each of the PTX FILES as text.
set(source "#include \"cuda/kernels/fused/snippets.h\"\n\n")
string(APPEND source "std::string_view halfcore::cuda::snippetModule(int capability) {\n")
foreach(path IN LISTS FILES)
  file(READ ${path} ptx)
  string(REGEX MATCH "\\.target sm_([0-9]+)" target "${ptx}")
  string(APPEND source "  if (capability == ${CMAKE_MATCH_1}) return R\"ptx(${ptx})ptx\";\n")
endforeach()
file(WRITE ${OUTPUT} "${source}  return {};\n}\n")
