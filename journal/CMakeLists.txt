# The writer runs inside the job, where nothing may throw.
set(shared copy.cpp engine.cpp private_folder.cpp process.cpp)
add_library(journal_writer STATIC ${shared} store.cpp timeline.cpp writer.cpp)
target_compile_options(journal_writer PRIVATE -fno-exceptions -fvisibility=hidden)

add_library(journal_reader STATIC ${shared} reader.cpp)
