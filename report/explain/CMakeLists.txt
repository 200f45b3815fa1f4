# A log goes through input, json_lines, markup and prefixes to become plain text. scan finds the
# rows of messages.cpp in it, collector makes events of them, and explanation draws the conclusions.
add_library(explainer STATIC
  advice.cpp anchors.cpp card.cpp collector.cpp details.cpp explanation.cpp gpu_causes.cpp input.cpp
  json.cpp json_lines.cpp markup.cpp messages.cpp names.cpp pattern.cpp prefixes.cpp repeats.cpp
  scan.cpp text.cpp traceback.cpp)
target_link_libraries(explainer PUBLIC analyzer PRIVATE zlib)
