add_library(analyzer STATIC
  differences.cpp ending.cpp folding.cpp gaps.cpp holes.cpp ledger.cpp libraries.cpp loading.cpp
  log.cpp origins.cpp progress.cpp ranking.cpp recording.cpp replay.cpp runs.cpp segments.cpp
  sizes.cpp source_lines.cpp stacks.cpp step_need.cpp symbol_table.cpp symbols.cpp terminal.cpp
  timeline.cpp user_line.cpp verdict.cpp view.cpp
  outside/cgroup.cpp outside/nvml.cpp outside/processes.cpp outside/survey.cpp outside/versions.cpp
  outside/vitals.cpp)
target_link_libraries(analyzer PUBLIC journal_reader logging nlohmann_json::nlohmann_json
                      ${CMAKE_DL_LIBS} PRIVATE elfutils)

add_executable(whyoom_program main.cpp commands/claims.cpp commands/conclude.cpp
               commands/diff.cpp commands/doctor.cpp commands/explain.cpp commands/job.cpp
               commands/job_arguments.cpp commands/job_environment.cpp commands/keeping.cpp
               commands/library.cpp commands/output.cpp commands/reading_arguments.cpp
               commands/report.cpp commands/run.cpp commands/tidy.cpp commands/watch.cpp
               diff/comparison.cpp diff/json.cpp diff/text.cpp)
set_target_properties(whyoom_program PROPERTIES OUTPUT_NAME whyoom)
target_compile_definitions(whyoom_program PRIVATE WHYOOM_VERSION="${PROJECT_VERSION}")
target_link_libraries(whyoom_program PRIVATE explainer analyzer CLI11::CLI11)

add_subdirectory(causes)
add_subdirectory(explain)
add_subdirectory(fit)
add_subdirectory(formats)
