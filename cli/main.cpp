#include "program.h"

int main(int argc, char** argv) { return sprat::cli::run_program(argc, argv); }
