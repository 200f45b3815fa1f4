file(GLOB_RECURSE files CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} whyoom_fix/*.py)
set(rows "")
foreach(file ${files})
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${file})
  file(READ ${file} text)
  string(APPEND rows "{\"${file}\", R\"source(${text})source\"},\n")
endforeach()
file(CONFIGURE OUTPUT package.cpp @ONLY CONTENT "#include \"report/fix/package.h\"
std::span<const whyoom::report::fix::PackageFile> whyoom::report::fix::package_files() {
static constexpr PackageFile kFiles[] = {@rows@};
return kFiles; }\n")
target_sources(report_fix PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/package.cpp)
