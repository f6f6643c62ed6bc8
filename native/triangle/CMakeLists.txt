add_library(triangle STATIC triangle.c)
set_target_properties(triangle PROPERTIES POSITION_INDEPENDENT_CODE ON C_VISIBILITY_PRESET hidden)
target_include_directories(triangle PRIVATE ${PROJECT_SOURCE_DIR}/native)
# On aarch64 GCC would otherwise load a whole block first, and run out of registers.
target_compile_options(triangle PRIVATE -fopenmp-simd $<$<C_COMPILER_ID:GNU>:-fno-schedule-insns>)
