add_native_module(mapping_native mapping)
target_compile_options(mapping_native PRIVATE -fopenmp-simd -fno-trapping-math)
