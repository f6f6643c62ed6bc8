add_native_module(mapping_native mapping)
target_compile_options(mapping_native PRIVATE -fopenmp-simd -fno-trapping-math)
target_sources(mapping_native PRIVATE ../navigation/astar.cpp ../navigation/ground.cpp ../navigation/routes.cpp)
target_link_libraries(mapping_native PRIVATE triangle)
