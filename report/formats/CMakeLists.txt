target_sources(analyzer PRIVATE
  csv.cpp fault_text.cpp holders.cpp html.cpp json.cpp page_data.cpp perfetto.cpp phrases.cpp
  run_text.cpp snapshot.cpp text.cpp
  ../progress.cpp ../segments.cpp ../source_lines.cpp ../timeline.cpp ../view.cpp)
target_sources(whyoom_program PRIVATE
  ../commands/diff.cpp ../commands/output.cpp
  ../diff/comparison.cpp ../diff/json.cpp ../diff/text.cpp)

add_subdirectory(page)
target_link_libraries(analyzer PRIVATE page zlib)
