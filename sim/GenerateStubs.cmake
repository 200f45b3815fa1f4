# Writes a weak definition of every function that NVIDIA's headers declare. A function that the
# simulator models has a strong definition, which wins at link time.
#
#   PREFIX        which declarations to take
#   OMIT          names to leave to the real library
#   REFUSE        names that fail loudly; all others succeed and do nothing
#   EXTRA         names that these headers lack
#   STREAM_TWINS  also define the _ptsz and _ptds twin of each function
#   TABLE         also define the table of names that cuGetProcAddress searches
function(generate_stubs output)
  cmake_parse_arguments(ARG "TABLE;STREAM_TWINS" "PREFIX;REFUSE;OMIT;DEFINE" "HEADERS;EXTRA" ${ARGN})

  get_target_property(folders cuda_headers INTERFACE_INCLUDE_DIRECTORIES)
  list(TRANSFORM folders PREPEND -I)
  list(TRANSFORM ARG_HEADERS PREPEND -include)
  list(TRANSFORM ARG_DEFINE PREPEND -D)
  execute_process(
    COMMAND ${CMAKE_CXX_COMPILER} -E -P -w -x c++ ${folders} ${ARG_DEFINE} ${ARG_HEADERS} /dev/null
    OUTPUT_VARIABLE source COMMAND_ERROR_IS_FATAL ANY)

  # Each match runs from the return type to the end of the first parameter.
  string(REGEX MATCHALL "(CUresult|CUptiResult|_t|char ?\\*)[ \n]+${ARG_PREFIX}[A-Za-z0-9_]* ?\\([^,)]*"
         declarations "${source}")
  set(names ${ARG_EXTRA})
  foreach(declaration IN LISTS declarations)
    string(REGEX MATCH "(${ARG_PREFIX}[A-Za-z0-9_]*) ?\\(" unused "${declaration}")
    set(name ${CMAKE_MATCH_1})
    list(APPEND names ${name})
    if(name MATCHES "Create|Instantiate|Module(Load|GetFunction)|Library(Load|GetKernel)|MemPool$"
       AND declaration MATCHES "\\((CU|cu)[A-Za-z_]+ ?\\* ?[A-Za-z_]+$")
      set(makes_handle_${name} TRUE)
    endif()
  endforeach()
  list(REMOVE_DUPLICATES names)
  if(ARG_OMIT)
    list(FILTER names EXCLUDE REGEX ${ARG_OMIT})
  endif()

  set(text "#include \"sim/stubs.h\"\n")
  set(table "")
  foreach(name IN LISTS names)
    string(REGEX REPLACE "_pt(sz|ds)$" "" plain ${name})
    if(NOT plain STREQUAL name AND plain IN_LIST names)
      string(APPEND text "SIM_TWIN(${name}, ${plain})\n")
    elseif(name MATCHES ${ARG_REFUSE})
      string(APPEND text "SIM_REFUSED(${name})\n")
    elseif(makes_handle_${name})
      string(APPEND text "SIM_MAKES_HANDLE(${name})\n")
    else()
      string(APPEND text "SIM_NO_OP(${name})\n")
    endif()
    if(ARG_STREAM_TWINS AND name MATCHES "Async|Stream|Launch|EventRecord|EntryPoint|Upload")
      string(APPEND text "SIM_TWIN(${name}_ptsz, ${name})\n")
    elseif(ARG_STREAM_TWINS AND name MATCHES "Memcpy|Memset")
      string(APPEND text "SIM_TWIN(${name}_ptds, ${name})\n")
    endif()
    string(APPEND table "SIM_ENTRY(${name})\n")
  endforeach()
  if(ARG_TABLE)
    string(APPEND text "const whyoom::sim::Entry whyoom::sim::kDriverFunctions[] = {\n${table}{}};\n")
  endif()
  file(CONFIGURE OUTPUT ${output} CONTENT "${text}" @ONLY)
endfunction()
