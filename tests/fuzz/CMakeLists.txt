# libFuzzer targets for the parsers. scripts/fuzz builds them with the sanitizers, and runs them.
if(NOT CMAKE_CXX_COMPILER_ID MATCHES Clang)
  message(FATAL_ERROR "SNELLEN_FUZZ needs Clang")
endif()

foreach(name IN ITEMS image model)
  add_executable(snellen_fuzz_${name} ${name}_fuzzer.cpp)
  target_include_directories(snellen_fuzz_${name} PRIVATE ..)
  target_link_libraries(snellen_fuzz_${name} PRIVATE snellen::snellen)
  target_compile_options(snellen_fuzz_${name} PRIVATE -fsanitize=fuzzer
    -fsanitize-ignorelist=${CMAKE_CURRENT_SOURCE_DIR}/unchecked.txt
    -fsanitize-coverage-ignorelist=${CMAKE_CURRENT_SOURCE_DIR}/uncounted.txt)
  target_link_options(snellen_fuzz_${name} PRIVATE -fsanitize=fuzzer)
endforeach()

add_executable(snellen_fuzz_seeds write_seeds.cpp)
target_include_directories(snellen_fuzz_seeds PRIVATE ..)
target_link_libraries(snellen_fuzz_seeds PRIVATE snellen::snellen)

add_custom_target(snellen_fuzzers DEPENDS snellen_fuzz_image snellen_fuzz_model snellen_fuzz_seeds)
