# Each module comes after those that it imports.
set(modules words.js dom.js data.js summary.js card.js ranks.js timeline.js icicle.js table.js
            pool.js main.js)
list(TRANSFORM modules PREPEND ${CMAKE_CURRENT_SOURCE_DIR}/)
add_custom_command(
  OUTPUT page.cpp
  COMMAND ${CMAKE_COMMAND} -DFOLDER=${CMAKE_CURRENT_SOURCE_DIR} "-DMODULES=${modules}"
          -DLICENCE=${PROJECT_SOURCE_DIR}/licenses/d3.txt -DOUTPUT=page.cpp
          -P ${PROJECT_SOURCE_DIR}/cmake/EmbedPage.cmake
  DEPENDS ${modules} page.html page.css vendor/d3.min.js ${PROJECT_SOURCE_DIR}/licenses/d3.txt
          ${PROJECT_SOURCE_DIR}/cmake/EmbedPage.cmake
  VERBATIM)
add_library(page STATIC page.cpp)
