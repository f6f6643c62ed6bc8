add_native_module(paper_native papers/exploration)
target_compile_options(paper_native PRIVATE -fopenmp-simd)
target_link_libraries(paper_native PRIVATE triangle)
