# The writer runs inside the job, where nothing may throw.
add_library(journal_writer STATIC copy.cpp mapped_file.cpp process.cpp timeline.cpp writer.cpp)
target_compile_options(journal_writer PRIVATE -fno-exceptions -fvisibility=hidden)

add_library(journal_reader STATIC copy.cpp process.cpp reader.cpp)
