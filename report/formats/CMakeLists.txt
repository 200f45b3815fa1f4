target_sources(analyzer PRIVATE
  csv.cpp fault_text.cpp holders.cpp html.cpp json.cpp page_data.cpp perfetto.cpp phrases.cpp
  run_text.cpp snapshot.cpp text.cpp)

add_subdirectory(page)
target_link_libraries(analyzer PRIVATE page zlib)
