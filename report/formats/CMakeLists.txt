target_sources(analyzer PRIVATE fault_text.cpp json.cpp phrases.cpp run_text.cpp text.cpp)
