# One folder for each format that is written.
add_subdirectory(firmware)
add_subdirectory(onnx)
