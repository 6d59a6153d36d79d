find_package(JPEG REQUIRED)
find_package(PNG REQUIRED)
find_library(EXIF_LIBRARY exif REQUIRED)
find_path(STB_INCLUDE_DIR stb/stb_truetype.h REQUIRED)
find_file(LABEL_FONT DejaVuSans.ttf PATHS /usr/share/fonts PATH_SUFFIXES truetype/dejavu dejavu dejavu-sans-fonts TTF
          REQUIRED)
set_source_files_properties(font.cpp PROPERTIES COMPILE_DEFINITIONS PLANISH_FONT_FILE="${LABEL_FONT}")
planish_layer(vision planish_engine JPEG::JPEG PNG::PNG ${EXIF_LIBRARY})
target_include_directories(planish_vision SYSTEM PRIVATE ${STB_INCLUDE_DIR})
# These loop over every pixel.
set_source_files_properties(resize.cpp objects.cpp PROPERTIES COMPILE_OPTIONS -O3)
