if(SPRAT_TOOLS OR SPRAT_BUILD_CLI)
  sprat_test(interleaving_test interleaving_test.cpp)
endif()
