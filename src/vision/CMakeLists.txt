find_package(JPEG REQUIRED)
find_package(PNG REQUIRED)
find_library(EXIF_LIBRARY exif REQUIRED)
find_path(STB_INCLUDE_DIR stb/stb_easy_font.h REQUIRED)
planish_layer(vision planish_engine JPEG::JPEG PNG::PNG ${EXIF_LIBRARY})
target_include_directories(planish_vision SYSTEM PRIVATE ${STB_INCLUDE_DIR})
# These loop over every pixel or every candidate box.
set_source_files_properties(resize.cpp letterbox.cpp heads.cpp PROPERTIES COMPILE_OPTIONS -O3)
