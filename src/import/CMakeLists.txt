target_sources(sprat PRIVATE import.cpp)
add_subdirectory(aten)
add_subdirectory(onnx)
add_subdirectory(pte)
