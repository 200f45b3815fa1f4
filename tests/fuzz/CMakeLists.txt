# Built by scripts/build-sanitized, with Clang's libFuzzer.
foreach(input log recording)
  add_executable(fuzz-${input} ${input}.cpp)
  target_link_libraries(fuzz-${input} PRIVATE explainer analyzer)
  target_link_options(fuzz-${input} PRIVATE -fsanitize=fuzzer)
endforeach()
