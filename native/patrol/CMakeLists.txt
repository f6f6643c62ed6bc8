# patrol.h is the only declaration: cffi reads it and writes the glue.
set(glue ${CMAKE_CURRENT_BINARY_DIR}/glue.c)
add_custom_command(
  OUTPUT ${glue}
  COMMAND Python::Interpreter ${CMAKE_CURRENT_SOURCE_DIR}/write_glue.py ${glue}
  DEPENDS write_glue.py patrol.h)

file(GLOB sources CONFIGURE_DEPENDS *.c)
Python_add_library(patrol_native MODULE WITH_SOABI ${glue} ${sources})
set_target_properties(patrol_native PROPERTIES OUTPUT_NAME _native C_VISIBILITY_PRESET hidden)
target_include_directories(patrol_native PRIVATE . ${PROJECT_SOURCE_DIR}/native)
target_compile_options(patrol_native PRIVATE -fno-trapping-math)
target_link_libraries(patrol_native PRIVATE m triangle)
install(TARGETS patrol_native DESTINATION fieldswarm/patrol)
