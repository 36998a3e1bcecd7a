target_sources(sprat PRIVATE check_inputs.cpp describe.cpp machine.cpp model.cpp monitors.cpp peak.cpp session.cpp tensor.cpp)
