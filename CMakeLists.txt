cmake_minimum_required(VERSION 3.20)
project(fieldswarm LANGUAGES C CXX)

set(CMAKE_C_STANDARD 11)
set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
add_compile_options(-Wall -Wextra -fno-math-errno)

find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)
find_package(pybind11 CONFIG REQUIRED)
# Without the suffix CMake takes a system Eigen, which a fresh machine lacks.
find_package(Eigen3 3.4 CONFIG REQUIRED PATH_SUFFIXES cmeel.prefix/share/eigen3/cmake)

# Builds the calling folder's C++ into the module `_native` of one Python package.
function(add_native_module target package)
  file(GLOB sources CONFIGURE_DEPENDS *.cpp)
  pybind11_add_module(${target} NO_EXTRAS ${sources})
  set_target_properties(${target} PROPERTIES OUTPUT_NAME _native)
  target_include_directories(${target} PRIVATE ${PROJECT_SOURCE_DIR}/native)
  target_link_libraries(${target} PRIVATE Eigen3::Eigen)
  install(TARGETS ${target} DESTINATION fieldswarm/${package})
endfunction()

file(GLOB parts CONFIGURE_DEPENDS native/*/CMakeLists.txt)
foreach(part ${parts})
  get_filename_component(folder ${part} DIRECTORY)
  add_subdirectory(${folder})
endforeach()

install(DIRECTORY broker_config DESTINATION fieldswarm)
