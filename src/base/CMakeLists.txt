sprat_sources(sprat OPTIMIZE ${SPRAT_PLANNING} bytes.cpp failure.cpp stand_in.cpp types.cpp)
# By itself, so that the web's modules can each have their own.
sprat_sources(sprat OPTIMIZE -Os cpu.cpp)

# In a unit of their own, which keeps the system's macros out of the rest.
if(WIN32)
  set(system system/windows.cpp)
elseif(APPLE)
  set(system system/posix.cpp system/macos.cpp)
elseif(EMSCRIPTEN)
  set(system system/posix.cpp system/emscripten.cpp)
else()
  set(system system/posix.cpp system/linux.cpp)
endif()
sprat_sources(sprat OPTIMIZE -Os ${system})
